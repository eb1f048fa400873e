format: 1
description: MiniLM on 2M tokens of openly licensed PubMed Central articles.
domain: medical
model: sentence-transformers/all-MiniLM-L6-v2
corpus:
  sources:
    - dataset: common-pile/pubmed_filtered
      revision: c156f0569a92d8f2edc33cebe1f72f7d3e1cae84
      max_documents: 400
  # No star_pagination: it would take the allele out of `CYP2C19 *2`.
  clean:
    hyphenation: true
    references: true
    copyright: true
    page_furniture: true
    whitespace: true
    min_characters: 100
  heldout: 0.02
pretrain:
  steps: 1000
  batch_tokens: 2048
  max_length: 128
  mask_rate: 0.25
  learning_rate: 3.0e-4
  zero_stage: 1
  checkpoint_every: 100
benchmarks: [ncbi_disease, pubmedqa, chemprot]
finetune: {seeds: 3, epochs: 4, batch_size: 16, learning_rate: 2.0e-4, train_size: 1000, dev_size: 500}
