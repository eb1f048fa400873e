# The study's recipe. run.py gives it one benchmark at a time, whose training text is the corpus.
format: 1
description: MiniLM, continued on one benchmark's training text and fine-tuned on 500 of its labels.
domain: study
model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
corpus:
  sources: [{benchmark: bc5cdr}]
  heldout: 0.02
pretrain:
  steps: 2000
  batch_tokens: 1024
  mask_rate: 0.15
  learning_rate: 3.0e-4
  warmup: 0.06
  zero_stage: 0
  checkpoint_every: 100
  diagnostic_tokens: 0
benchmarks: [bc5cdr]
finetune:
  seeds: 3
  train_size: 500
  dev_size: 200
  test_size: 2000
  self_training: {teacher: distilbert/distilbert-base-uncased, teacher_epochs: 8, teacher_rate: 1.0e-4}
