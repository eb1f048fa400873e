format: 1
name: scierc_ner
version: 1
domain: scientific
kind: ner
metric: f1
train: train.txt
dev: dev.txt
test: test.txt
download:
  url: https://raw.githubusercontent.com/allenai/scibert/06793f77d7278898159ed50da30d173cdc8fdea9/data/ner/sciie
  folder: benchmarks/scierc_ner
  sha256:
    train.txt: af815aaa8d9880bf6d008b3e0bfbb9ec8533393551f54194c17fa6e7d69a10db
    dev.txt: ed010d9f0f43c59d2a5b9a01aae96ab75bc2427d97327c3083b86708c554ee9c
    test.txt: 12d3d202112d5097b6bec978a351cc148b0f428c3162971a85ead48ea32264e7
licence: Apache-2.0 as redistributed; the makers' terms also apply.
citation: Luan, He, Ostendorf and Hajishirzi, EMNLP 2018. Packaged for SciBERT by Beltagy, Lo and Cohan, EMNLP 2019.
