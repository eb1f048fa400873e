"""Fine-tuning an encoder on a task, and predicting with it."""
