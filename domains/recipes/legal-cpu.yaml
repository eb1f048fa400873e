format: 1
description: MiniLM, taught by Legal-BERT on 0.5M tokens of US case law and regulatory documents.
domain: legal
model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
corpus:
  sources:
    - dataset: common-pile/caselaw_access_project_filtered
      revision: 50e1961a5ed8fdddcee64c9e66e1338de8953b63
      max_documents: 600
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
    - dataset: common-pile/regulations_filtered
      revision: 3327364490dfc7929009226ad667eceb2441d93a
      max_documents: 100
      licence: Open or public domain, as each document's metadata says.
      citation: The Common Pile; Kandpal et al., 2025.
  # No latex, copyright or references: `$`, copyright and citations are the subject matter here.
  clean:
    hyphenation: true
    page_furniture: true
    star_pagination: true
    whitespace: true
    min_characters: 100
  heldout: 0.02
pretrain:
  objective: distil
  # Its licence is CC BY-SA 4.0.
  teacher: nlpaueb/legal-bert-base-uncased@15b570cbf88259610b082a167dacc190124f60f6
  # These won a search on dev scores, with BERT-base as the teacher; see docs/measurements/pretraining.md.
  steps: 500
  batch_tokens: 1024
  max_length: 64
  learning_rate: 3.0e-4
  warmup: 0.1
  zero_stage: 1
  heldout_tokens: 4096
  checkpoint_every: 200
benchmarks: [e_ner, policyqa_dev, unfair_tos]
finetune: {seeds: 3, epochs: 4, batch_size: 16, learning_rate: 2.0e-4, train_size: 1000, dev_size: 500}
