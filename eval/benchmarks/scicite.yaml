format: 1
name: scicite
version: 1
domain: scientific
kind: classify
metric: macro_f1
train: train.txt
dev: dev.txt
test: test.txt
download:
  url: https://raw.githubusercontent.com/allenai/scibert/06793f77d7278898159ed50da30d173cdc8fdea9/data/text_classification/sci-cite
  folder: benchmarks/scicite
  sha256:
    train.txt: 3046a7288579c797052f82b55ec1b243231a7d80653462d052ebbbb2a6bd322b
    dev.txt: 1dc52ca86748d6638642a204eff94714ca6cd6202e73fbe64eab09e3581cad02
    test.txt: ac76196975f15d3a4317ccd702da9fc774f9a29caa962f87bbd5d1f9b810f1ab
licence: Apache-2.0.
citation: Cohan, Ammar, van Zuylen and Cady, NAACL 2019. Packaged for SciBERT by Beltagy, Lo and Cohan, EMNLP 2019.
