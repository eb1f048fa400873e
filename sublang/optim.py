"""The optimizer and the learning-rate schedule that pretraining and fine-tuning share."""

import math

import torch


def adamw(module: torch.nn.Module, weight_decay: float) -> torch.optim.AdamW:
    """Fused AdamW over the trainable weights. Biases and norms do not decay."""
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in trainable if parameter.ndim > 1], "weight_decay": weight_decay},
        {"params": [parameter for parameter in trainable if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW([group for group in groups if group["params"]], fused=True)


def rate_factor(step: int, steps: int, warmup: float, decay: str = "linear") -> float:
    """The share of the peak learning rate at `step`, counted from 1. No step is wasted at zero."""
    rise = round(steps * warmup)
    if step <= rise:
        return step / rise
    gone = (step - rise - 1) / (steps - rise)
    return (1 + math.cos(math.pi * gone)) / 2 if decay == "cosine" else 1 - gone


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate
