format: 1
# Estimated, not measured: 3.4 GB to download, 32 GB of disk, and 2.6 hours on one H100 (1.8 to pretrain, 0.8 to
# fine-tune). README.md, beside this file, has the arithmetic.
description: ModernBERT-base on 2.6B tokens of openly licensed papers from peS2o and arXiv. Needs GPUs.
domain: scientific
model: answerdotai/ModernBERT-base@8949b909ec900327062f0ebf497f51aef5e6f0c8
corpus:
  sources:
    - dataset: common-pile/peS2o_filtered
      revision: 297747513bfb0ff1fbf61ddad3b03319d0f04597
      max_documents: 300_000
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
    - dataset: common-pile/arxiv_papers_filtered
      revision: 033cf7f53f9b348deec868c1a5a48484f3ee9e52
      max_documents: 50_000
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
# `scientific-distilled` goes on with a phase of `objective: distil`, which makes a small, fast student of this model.
benchmarks: [scierc_ner, openbookqa, scierc_relations, scicite, acl_arc]
finetune: {seeds: 5, epochs: 5, batch_size: 16, learning_rate: 5.0e-5}
