format: 1
name: unfair_tos
version: 1
domain: legal
kind: classify
metric: f1
multilabel: true
positive: unfair
train: lists/LIST_TRAIN_0.txt
test: lists/LIST_TEST_0.txt
aligned: {text: sentences/en/original, labels: tags/en/original}
# Levels 2 and 3 are unfair; level 1 is fair.
relabel: {
  a2: unfair, a3: unfair,
  ch2: unfair, ch3: unfair,
  cr2: unfair, cr3: unfair,
  j2: unfair, j3: unfair,
  law2: unfair, law3: unfair,
  ltd2: unfair, ltd3: unfair,
  ter2: unfair, ter3: unfair,
  use2: unfair, use3: unfair,
  pinc2: unfair, pinc3: unfair,
  a1: null, j1: null, law1: null, ltd1: null, countrym: null,
}
download:
  url: https://raw.githubusercontent.com/nlp-unibo/Multilingual-Unfair-Clause-Detection/04d9878bfca0e1e17e7dd1cf7bd17fc4ce5fcd12/corpus
  folder: benchmarks/unfair_tos
  sha256:
    lists/LIST_TRAIN_0.txt: d69e247c8256e06103b545fcbc5d921c11779301db45db81f9f6f4a1710e0705
    lists/LIST_TEST_0.txt: 5f57d684a3e38856dab6842486f5abb61e99953c1b53d895dfa7040b6a340b59
    sentences/en/original: 1d1f439b55454051b818cd7a739573514f7edb8254874d992efdff8548357002
    tags/en/original: 0fec5813e389119cdf02ef255f837ab14d62ab3a72da898c612fdc6b1599dbc6
caveat: the first of the authors' five folds, so not comparable with their mean.
licence: CC BY 4.0.
citation: Galassi, Lagioia, Jabłonowska and Lippi, Artif Intell Law 2024.
