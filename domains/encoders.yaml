# The encoders that `sublang init` chooses among. Within a domain, it prefers the earlier ones. All are English.
# A revision is given only where it could be confirmed. Scores from different sources are not comparable.
encoders:
  - name: michiyasunaga/BioLinkBERT-base
    domains: [medical]
    parameters: 108_000_000
    max_length: 512
    cased: false
    licence: Apache-2.0
    score: BLURB 83.4
    source: github.com/michiyasunaga/LinkBERT
  - name: thomas-sounack/BioClinical-ModernBERT-base
    domains: [clinical]
    parameters: 150_000_000
    max_length: 8192
    cased: true
    licence: MIT
    source: arxiv.org/abs/2506.10896
  - name: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext
    revision: e1354b7a3a09615f6aba48dfad4b7a613eef7062
    domains: [medical, clinical]
    parameters: 110_000_000
    max_length: 512
    cased: false
    licence: MIT
    score: BLURB 81.1, for its sibling that read only abstracts
    source: github.com/michiyasunaga/LinkBERT
  - name: allenai/scibert_scivocab_uncased
    revision: 24f92d32b1bfb0bcaf9ab193ff3ad01e87732fc1
    domains: [scientific]
    parameters: 110_000_000
    max_length: 512
    cased: false
    licence: Apache-2.0
    score: SciCite 85.5
    source: github.com/allenai/scibert
  - name: nlpaueb/legal-bert-base-uncased
    revision: 15b570cbf88259610b082a167dacc190124f60f6
    domains: [legal]
    parameters: 110_000_000
    max_length: 512
    cased: false
    licence: CC BY-SA 4.0
    score: LexGLUE 79.8
    source: github.com/coastalcph/lex-glue
  - name: FacebookAI/roberta-base
    revision: e2da8e2f811d1448a5b465c236feacd80ffbac7b
    domains: [general]
    parameters: 125_000_000
    max_length: 512
    cased: true
    licence: MIT
    score: GLUE 86.4
    source: huggingface.co/answerdotai/ModernBERT-base
  - name: google-bert/bert-base-uncased
    revision: 86b5e0934494bd15c9632b12f734a8a67f723594
    domains: [general]
    parameters: 110_000_000
    max_length: 512
    cased: false
    licence: Apache-2.0
    score: GLUE 84.7
    source: huggingface.co/answerdotai/ModernBERT-base
  - name: answerdotai/ModernBERT-base
    revision: 8949b909ec900327062f0ebf497f51aef5e6f0c8
    domains: [general]
    gpu_only: true
    parameters: 150_000_000
    max_length: 8192
    cased: true
    licence: Apache-2.0
    score: GLUE 88.4
    source: huggingface.co/answerdotai/ModernBERT-base
  - name: sentence-transformers/all-MiniLM-L6-v2
    revision: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
    domains: [general]
    small: true
    parameters: 23_000_000
    max_length: 512
    cased: false
    licence: Apache-2.0
    score: 68.1 on 14 sentence tasks
    source: sbert.net, pretrained models
