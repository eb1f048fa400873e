format: 1
description: ModernBERT-base on 2.6B tokens of US case law and regulatory documents. Needs GPUs.
domain: legal
model: answerdotai/ModernBERT-base
corpus:
  sources:
    - dataset: common-pile/caselaw_access_project_filtered
      revision: 50e1961a5ed8fdddcee64c9e66e1338de8953b63
      max_documents: 600_000
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
    - dataset: common-pile/regulations_filtered
      revision: 3327364490dfc7929009226ad667eceb2441d93a
      max_documents: 100_000
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
  # No latex, copyright or references: `$`, copyright and citations are the subject matter here.
  clean:
    hyphenation: true
    page_furniture: true
    star_pagination: true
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
benchmarks: [e_ner, policyqa, unfair_tos]
finetune: {seeds: 5, epochs: 5, batch_size: 16, learning_rate: 5.0e-5}
