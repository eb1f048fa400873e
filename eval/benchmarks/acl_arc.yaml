format: 1
name: acl_arc
version: 1
domain: scientific
kind: classify
metric: macro_f1
train: train.txt
dev: dev.txt
test: test.txt
download:
  url: https://raw.githubusercontent.com/allenai/scibert/06793f77d7278898159ed50da30d173cdc8fdea9/data/text_classification/citation_intent
  folder: benchmarks/acl_arc
  sha256:
    train.txt: 58eef60d2bbfdabefc3de25191714f769db03134523ef67e87d864112c67908c
    dev.txt: bc456ac8caf40829dc2d3a44801a385ad8463c80682cbf002c19329b35812b5f
    test.txt: 749d083cc3141d54a2bf1475c02a5a1c020c664601d55fe2829bdf85f06db4bb
licence: Apache-2.0 as redistributed; the makers' terms also apply.
citation: Jurgens, Kumar, Hoover, McFarland and Jurafsky, TACL 2018. Packaged for SciBERT by Beltagy, Lo and Cohan, EMNLP 2019.
