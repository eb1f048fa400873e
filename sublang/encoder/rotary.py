"""Rotary positions, applied while a fused projection is taken apart.

transformers' own function passes over the queries and keys five times each way; this takes two.
A compiler makes one pass of the plain formula, and cannot trace the writes in place.
"""

from typing import Any

import torch


def rotated_parts(fused: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Queries, keys and values from [tokens, 3, heads, width]. `cos` and `sin` are [tokens, width], in equal halves."""
    cos, sin = (each[:, None, : each.shape[1] // 2].float() for each in (cos, sin))
    if not torch.compiler.is_compiling():
        return _Rotated.apply(fused, cos, sin)
    query, key, value = fused.unbind(1)
    return _turn_plainly(query, cos, sin), _turn_plainly(key, cos, sin), value


def _turn_plainly(values: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = values.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(values.dtype)


class _Rotated(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, fused: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.save_for_backward(cos, sin)
        *turned, value = fused.unbind(1)
        results = (_turn(each, cos, sin, cos.new_empty(each.shape)).to(fused.dtype) for each in turned)
        return *results, value.clone()

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (cos, sin), (*turned, value) = context.saved_tensors, gradients
        fused = cos.new_empty(len(value), 3, *value.shape[1:])
        for place, gradient in enumerate(turned):
            _turn(gradient, cos, -sin, fused[:, place])
        fused[:, 2] = value
        return fused.to(value.dtype), None, None


def _turn(values: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    (first, second), halves = values.chunk(2, -1), result.chunk(2, -1)
    torch.mul(first, cos, out=halves[0]).addcmul_(second, sin, value=-1)
    torch.mul(second, cos, out=halves[1]).addcmul_(first, sin)
    return result
