"""An output layer over a vocabulary of any size, at the speed of one whose size is a multiple of 8.

cuBLAS has its fast kernels only for rows of a whole number of 16 bytes. On an H100, products with BERT's 30,522 tokens
take three times as long as with 30,528.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import linear, pad

_MULTIPLE = 8
FEWEST_ROWS = {"cuda": 1024}  # fewer do not repay a widened copy of the weights


def align_output_layer(model: Any) -> None:
    """The weights, the saved model and the logits stay as they are."""
    layer = model.get_output_embeddings()
    if type(layer) is nn.Linear and layer.out_features % _MULTIPLE:
        layer.__class__ = AlignedLinear


class AlignedLinear(nn.Linear):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if not self.training or len(values) < FEWEST_ROWS.get(values.device.type, torch.inf):
            return super().forward(values)
        extra = -self.out_features % _MULTIPLE
        bias = None if self.bias is None else pad(self.bias, (0, extra))
        return _Trimmed.apply(linear(values, pad(self.weight, (0, 0, 0, extra)), bias), self.out_features)


class _Trimmed(torch.autograd.Function):
    """`wide[..., :width]`, without a second copy of the logits if the loss overwrites them with their gradient."""

    @staticmethod
    def forward(context: Any, wide: torch.Tensor, width: int) -> torch.Tensor:
        context.shape, context.strides, context.address = wide.shape, wide.stride(), wide.data_ptr()
        return wide[..., :width]

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        extra = context.shape[-1] - gradient.shape[-1]
        if gradient.data_ptr() == context.address and gradient.stride(0) == context.strides[0]:
            return gradient.as_strided(context.shape, context.strides), None  # the extra columns are still zero
        return pad(gradient, (0, extra)), None
