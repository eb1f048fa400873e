format: 1
name: conll2003
version: 1
domain: general
suite: general
kind: ner
metric: f1
# Its main branch is a loading script, so this reads the hub's Parquet conversion, which is not pinned to a commit.
dataset: eriktks/conll2003
revision: refs/convert/parquet
train: train
dev: validation
test: test
licence: The text is Reuters', for research under its agreement with NIST.
citation: Tjong Kim Sang and De Meulder, CoNLL 2003.
