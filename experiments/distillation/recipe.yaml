# The study's recipe. study.py gives it each domain's text, and fine-tunes with its `finetune` keys.
format: 1
model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
corpus:
  sources: [{benchmark: bc5cdr}]
  # Every student is scored on all six, as its domain's or as a control.
  decontaminate: {benchmarks: [bc5cdr, chemprot, scierc_ner, scicite, e_ner, unfair_tos]}
pretrain:
  objective: distil
  teacher: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594
  steps: 500
  batch_tokens: 1024
  max_length: 64
  learning_rate: 3.0e-4
  warmup: 0.1
  zero_stage: 1
  heldout_tokens: 4096
  checkpoint_every: 200
finetune: {seeds: 3, epochs: 12, patience: null, train_size: 200, dev_size: 100, test_size: 2000}
