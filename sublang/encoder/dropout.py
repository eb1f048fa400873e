"""Dropout that is cheap on the CPU, where torch spends about 9 ns on each element's random number."""

from typing import Any

import numpy as np
import torch
from torch import nn

_LEVELS = 1 << 16


def dropout(values: torch.Tensor, rate: float) -> torch.Tensor:
    """Inverted dropout. On the CPU the rate is rounded to a multiple of 1/65,536, and the scale with it."""
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    # Seeded from torch's generator, so that torch.manual_seed governs these masks too.
    source = np.random.SFC64(int(torch.randint(1 << 62, ())))
    draws = source.random_raw(-(-values.numel() // 4)).view(np.uint16)[: values.numel()]
    keep = torch.from_numpy((draws >= dropped).view(np.uint8)).view(values.shape)
    return _Masked.apply(values, keep, _LEVELS / (_LEVELS - dropped))


class _Masked(torch.autograd.Function):
    """`values * keep * scale`, holding one byte an element for the backward pass."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor, keep: torch.Tensor, scale: float) -> torch.Tensor:
        context.save_for_backward(keep)
        context.scale = scale
        return keep.to(values.dtype).mul_(values).mul_(scale)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (keep,) = context.saved_tensors
        return keep.to(gradient.dtype).mul_(gradient).mul_(context.scale), None, None


class Dropout(nn.Dropout):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return dropout(values, self.p) if self.training else values


def replace_dropout(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Dropout:
                setattr(parent, name, Dropout(child.p).train(child.training))
