description: MiniLM, continued with replaced-token detection on medical text.
domain: medical
model: sentence-transformers/all-MiniLM-L6-v2
corpus:
  sources:
    - path: abstracts/*.jsonl.gz
  heldout: 0.02
pretrain:
  objective: rtd
  steps: 300
  batch_tokens: 1024
  heldout_tokens: 8192
  heldout_every: 150
  diagnostic_tokens: 4096
  zero_stage: 1
benchmarks: [ncbi_disease]
finetune: {seeds: 2, epochs: 4, train_size: 1000, dev_size: 200, keep_best: false}
