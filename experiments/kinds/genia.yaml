format: 1
name: genia_small
domain: medical
kind: nested
metric: f1
train: genia.dev.iob2
test: genia.test.iob2
download:
  url: https://raw.githubusercontent.com/thecharm/boundary-aware-nested-ner/7e87e1cb282a4441f1136c8eac5de5aedad60138/Our_boundary-aware_model/data/genia
  folder: benchmarks/genia
  sha256:
    genia.dev.iob2: b8565cf774e8fceb38af62bbab0b84981640accc63fc5680223b97007da35903
    genia.test.iob2: 607cfab2744aff2d8af5c5613320c8138605aca64a987c8ab2d98e5dfe067691
caveat: trained on GENIA's dev file, about a ninth of its training set.
licence: Not stated in that repository; the GENIA corpus's own terms apply.
citation: Kim, Ohta, Tateisi and Tsujii, Bioinformatics 2003. As prepared by Zheng et al., EMNLP 2019.
