format: 1
name: e_ner
version: 1
domain: legal
kind: ner
metric: f1
train: all.csv
test_share: 0.2
# The file has one I-LOC and four bare P.
relabel: {LOC: LOCATION}
bad_tags: outside
download:
  url: https://raw.githubusercontent.com/terenceau2/E-NER-Dataset/4efb293384401081f166bb78c7da8148f2341929
  folder: benchmarks/e_ner
  sha256:
    all.csv: 8ed9ae1a7c3ae9f84c4a69219ac0496c9e72306480f2c3b075683f037973989b
licence: CC BY-NC-SA 4.0.
citation: Au, Lampos and Cox, NLLP 2022.
