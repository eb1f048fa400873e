format: 1
description: MiniLM, taught by SciBERT on 0.5M tokens of openly licensed papers from peS2o and arXiv.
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
  objective: distil
  teacher: allenai/scibert_scivocab_uncased@24f92d32b1bfb0bcaf9ab193ff3ad01e87732fc1
  # These won a search on dev scores, with BERT-base as the teacher; see docs/measurements/pretraining.md.
  steps: 500
  batch_tokens: 1024
  max_length: 64
  learning_rate: 3.0e-4
  warmup: 0.1
  zero_stage: 1
  heldout_tokens: 4096
  checkpoint_every: 200
benchmarks: [scierc_ner, openbookqa, scicite]
finetune: {seeds: 3, epochs: 4, batch_size: 16, learning_rate: 2.0e-4, train_size: 1000, dev_size: 500}
