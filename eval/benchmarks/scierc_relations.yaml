format: 1
name: scierc_relations
version: 1
domain: scientific
kind: classify
metric: macro_f1
train: train.txt
dev: dev.txt
test: test.txt
download:
  url: https://raw.githubusercontent.com/allenai/scibert/06793f77d7278898159ed50da30d173cdc8fdea9/data/text_classification/sciie-relation-extraction
  folder: benchmarks/scierc_relations
  sha256:
    train.txt: 83d395d97de2c02dcb4898af3c6e34b5f5aa19771298fbc9f69ae435fa1258fb
    dev.txt: 9500a8e561f1ce50d972b8473525fe24ebae732bde653c381a4c65945965567a
    test.txt: be4c06d2b8903783818a5e4cba08c71b954a86f00021907706f66ac3e26c58bd
licence: Apache-2.0 as redistributed; the makers' terms also apply.
citation: Luan, He, Ostendorf and Hajishirzi, EMNLP 2018. Packaged for SciBERT by Beltagy, Lo and Cohan, EMNLP 2019.
