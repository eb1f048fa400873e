description: t5-small, continued with span corruption on medical text.
domain: medical
model: google-t5/t5-small
corpus:
  sources:
    - path: abstracts/*.jsonl.gz
  heldout: 0.02
pretrain:
  objective: denoise
  steps: 150
  batch_tokens: 1024
  learning_rate: 3.0e-4
  heldout_tokens: 8192
  heldout_every: 75
  diagnostic_tokens: 0
  zero_stage: 1
benchmarks: [ncbi_disease]
finetune: {seeds: 1, epochs: 3, batch_size: 8, learning_rate: 5.0e-4, train_size: 500, dev_size: 200, keep_best: false}
