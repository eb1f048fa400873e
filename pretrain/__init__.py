"""Continued pretraining on DeepSpeed."""
