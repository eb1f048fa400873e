format: 1
extends: scientific
description: The recipe `scientific`, whose model then teaches MiniLM on 50M tokens. Both are scored. Needs GPUs.
then:
  # This phase has not been run at this size, so its settings are a starting point.
  - model: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
    corpus: {max_tokens: 50_000_000, heldout: 0.0001}
    pretrain:
      objective: distil
      steps: 3000
      batch_tokens: 16_384
      max_length: 256
      learning_rate: 3.0e-4
      warmup: 0.1
      heldout_tokens: 100_000
finetune: {learning_rate: null}  # each model's own, by its width
