"""One padding-free forward for pretraining, fine-tuning and prediction."""
