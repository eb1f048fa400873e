format: 1
description: MiniLM on 2M tokens of openly licensed papers from peS2o and arXiv.
domain: scientific
model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
corpus:
  sources:
    - dataset: common-pile/peS2o_filtered
      revision: 297747513bfb0ff1fbf61ddad3b03319d0f04597
      max_documents: 300
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
    - dataset: common-pile/arxiv_papers_filtered
      revision: 033cf7f53f9b348deec868c1a5a48484f3ee9e52
      max_documents: 50
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
  clean:
    hyphenation: true
    latex: true
    references: true
    copyright: true
    page_furniture: true
    whitespace: true
    min_characters: 100
  heldout: 0.02
pretrain:
  steps: 2000
  max_length: 128
  # These four won a search on dev scores; see docs/measurements/pretraining.md.
  batch_tokens: 1024
  mask_rate: 0.15
  learning_rate: 3.0e-4
  warmup: 0.06
  zero_stage: 1
  checkpoint_every: 200
benchmarks: [scierc_ner, openbookqa, scicite]
finetune: {seeds: 3, epochs: 4, batch_size: 16, learning_rate: 2.0e-4, train_size: 1000, dev_size: 500}
