format: 1
name: chemprot
version: 1
domain: medical
kind: classify
metric: micro_f1
train: train.txt
dev: dev.txt
test: test.txt
download:
  url: https://raw.githubusercontent.com/allenai/scibert/06793f77d7278898159ed50da30d173cdc8fdea9/data/text_classification/chemprot
  folder: benchmarks/chemprot
  sha256:
    train.txt: ab17b85c4fb869b2338d7c9617414e63f3c7225e5005920b18d9cd996f1049d8
    dev.txt: bfe8f39e5146ad4bb16b23707dade850546a305047bc666f6f6824c6a7e3df2f
    test.txt: 372249c85ffea6d9a18dc5168cf45841b3d79b03412d6c620381cfc0dd3d6d49
caveat: 13 labels and no negative class, so not comparable with BioCreative's or BLURB's scores.
licence: Apache-2.0 as redistributed; the makers' terms also apply.
citation: Kringelum et al., Database 2016; Krallinger et al., BioCreative VI 2017. Packaged for SciBERT by Beltagy, Lo and Cohan, EMNLP 2019.
