format: 1
description: MiniLM, taught by BiomedBERT on 0.5M tokens of openly licensed PubMed Central articles.
domain: medical
model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
corpus:
  sources:
    - dataset: common-pile/pubmed_filtered
      revision: c156f0569a92d8f2edc33cebe1f72f7d3e1cae84
      max_documents: 400
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
  # No star_pagination: it would take the allele out of `CYP2C19 *2`.
  clean:
    markdown: true
    hyphenation: true
    references: true
    copyright: true
    page_furniture: true
    whitespace: true
    min_characters: 100
  heldout: 0.02
pretrain:
  objective: distil
  teacher: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext@e1354b7a3a09615f6aba48dfad4b7a613eef7062
  # These won a search on dev scores, with BERT-base as the teacher; see docs/measurements/pretraining.md.
  steps: 500
  batch_tokens: 1024
  max_length: 64
  learning_rate: 3.0e-4
  warmup: 0.1
  zero_stage: 1
  heldout_tokens: 4096
  checkpoint_every: 200
benchmarks: [ncbi_disease, pubmedqa, chemprot]
finetune: {seeds: 3, epochs: 4, batch_size: 16, learning_rate: 2.0e-4, train_size: 1000, dev_size: 500}
