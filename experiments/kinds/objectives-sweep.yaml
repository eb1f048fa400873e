# Six ways to pretrain one small model from scratch at equal compute, and MLM at two further sizes.
description: Objectives and sizes at equal compute, from scratch on medical text.
domain: medical
model: google-bert/bert-base-uncased
from_scratch:
  model_type: bert
  hidden_size: 192
  intermediate_size: 768
  num_hidden_layers: 4
  num_attention_heads: 3
  max_position_embeddings: 128
corpus:
  sources:
    - path: abstracts/*.jsonl.gz
  decontaminate: {benchmarks: [chemprot]}
  heldout: 0.02
tokenizer: {mode: retrain, size: 4000}
pretrain:
  steps: 2400
  batch_tokens: 1024
  max_length: 64
  learning_rate: 1.0e-3
  dropout: 0.0
  zero_stage: 1
  log_every: 50
sweep:
  equal: flops
  variants:
    mlm-15: {}
    mlm-30: {pretrain: {mask_rate: 0.3}}
    span: {pretrain: {mask_unit: span}}
    rtd: {pretrain: {objective: rtd, learning_rate: 1.0e-4}, from_scratch: {model_type: electra, embedding_size: 192}}
    plm: {pretrain: {objective: plm}, from_scratch: {model_type: xlnet}}
    clm: {pretrain: {objective: clm}, from_scratch: {model_type: gpt2}}
    mlm-small: {from_scratch: {hidden_size: 128, intermediate_size: 512, num_attention_heads: 2}}
    mlm-large: {from_scratch: {hidden_size: 320, intermediate_size: 1280, num_attention_heads: 5}}
benchmarks: [ncbi_disease]
finetune: {seeds: 3, epochs: 4, learning_rate: 3.0e-4, train_size: 1000, dev_size: 200, test_size: 1000}
