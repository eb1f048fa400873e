format: 1
name: unfair_tos_9
version: 1
domain: legal
kind: classify
metric: macro_f1
multilabel: true
train: lists/LIST_TRAIN_0.txt
test: lists/LIST_TEST_0.txt
aligned: {text: sentences/en/original, labels: tags/en/original}
# Levels 2 and 3 are unfair; level 1 is fair.
relabel: {
  a2: arbitration, a3: arbitration,
  ch2: unilateral change, ch3: unilateral change,
  cr2: content removal, cr3: content removal,
  j2: jurisdiction, j3: jurisdiction,
  law2: choice of law, law3: choice of law,
  ltd2: limitation of liability, ltd3: limitation of liability,
  ter2: unilateral termination, ter3: unilateral termination,
  use2: contract by using, use3: contract by using,
  pinc2: privacy included, pinc3: privacy included,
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
caveat: nine labels derived from the tags, on the first of five folds, so not comparable with published scores.
licence: CC BY 4.0.
citation: Galassi, Lagioia, Jabłonowska and Lippi, Artif Intell Law 2024.
