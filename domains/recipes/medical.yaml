format: 1
description: ModernBERT-base on 2.6B tokens of openly licensed PubMed Central articles. Needs GPUs.
domain: medical
model: answerdotai/ModernBERT-base
corpus:
  sources:
    - dataset: common-pile/pubmed_filtered
      revision: c156f0569a92d8f2edc33cebe1f72f7d3e1cae84
      max_documents: 350_000
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
  # No star_pagination: it would take the allele out of `CYP2C19 *2`.
  clean:
    hyphenation: true
    references: true
    copyright: true
    page_furniture: true
    whitespace: true
    min_characters: 100
  heldout: 0.001
pretrain:
  steps: 10_000
  batch_tokens: 262_144
  max_length: 1024
  mask_rate: 0.3  # as in ModernBERT's own pretraining
  learning_rate: 2.0e-4
  zero_stage: 2
  heldout_tokens: 1_000_000
  heldout_every: 500
benchmarks: [ncbi_disease, bc5cdr, pubmedqa, covid_qa, chemprot, hoc]
finetune: {seeds: 5, epochs: 5, batch_size: 16, learning_rate: 5.0e-5}
