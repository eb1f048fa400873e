# What the three domains share. Every arm has the same cleaning, so its task text is the same as its control's.
model: sentence-transformers/all-MiniLM-L6-v2
corpus:
  clean: {hyphenation: true, page_furniture: true, whitespace: true, min_characters: 100}
  heldout: 0.02
pretrain:
  steps: 1000
  batch_tokens: 2048
  max_length: 128
  mask_rate: 0.25
  learning_rate: 3.0e-4
  head_steps: 100
  zero_stage: 1
  checkpoint_every: 100
sweep:
  contrasts: {adapted: control}
finetune: {seeds: 3, epochs: 4, learning_rate: 2.0e-4, train_size: 1000, dev_size: 200, test_size: 1000}
