"""The GPU's kernel for sequences of different lengths, and the check that it has to pass first."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch

from sublang.encoder.batch import Batch, Row, counting, on_device, pack
from sublang.errors import first_line
from sublang.runtime import console

Kernel = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
_HEADS, _RATE = 2, 0.25  # in the check


class Varlen:
    """FlashAttention. Every row must have a query, and with a `window` every position must be one."""

    def __init__(self, batch: Batch, read_only: bool, window: int | None) -> None:
        def bounds_of(counts: np.ndarray) -> torch.Tensor:
            return on_device(np.r_[0, np.cumsum(counts)], batch.ids.device).int()

        key_bounds = bounds_of(batch.lengths) if batch.bounds is None else batch.bounds
        self._bounds = bounds_of(batch.read_counts) if read_only else key_bounds, key_bounds
        self._longest = int((batch.read_counts if read_only else batch.lengths).max()), int(batch.lengths.max())
        self._window = dict.fromkeys(("window_size_left", "window_size_right"), -1 if window is None else window)

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rate: float) -> torch.Tensor:
        # This is the operator behind torch's public `varlen_attn`, which does not pass a dropout rate on to it.
        return torch.ops.aten._flash_attention_forward.default(
            query,
            key,
            value,
            *self._bounds,
            *self._longest,
            rate,
            is_causal=False,
            return_debug_mask=False,
            **self._window,
        )[0]


@cache
def passes_check(
    device: torch.device, dtype: torch.dtype, width: int, read_only: bool, window: int | None, dropout: bool = False
) -> bool:
    """Whether results and gradients on a small batch are those of attention over the whole square, with a mask."""
    lengths = (2 * (window or 0) + 37, 3, 20)
    batch = pack([Row(np.zeros(length), np.arange(0, length, 3 if read_only else 1)) for length in lengths], device)
    generator = torch.cuda.default_generators[batch.ids.device.index] if batch.ids.is_cuda else torch.default_generator
    state, rate = generator.get_state(), _RATE if dropout else 0.0

    def kernel(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        generator.manual_seed(0)  # every call drops the same scores
        return Varlen(batch, read_only, window)(query, key, value, rate)

    try:
        # It may be called within a forward pass that is being recorded for activation checkpointing.
        apart = torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda tensor: tensor)
        with apart, torch.enable_grad(), torch.autocast(device.type, enabled=False):
            _compare(kernel, batch, dtype, width, window, rate)
    except Exception as error:  # whatever the driver or the kernel raises
        console.warn(
            f"The variable-length attention kernel failed its check ({first_line(error)}). Using the portable one."
        )
        return False
    finally:
        generator.set_state(state)
    return True


def _compare(kernel: Kernel, batch: Batch, dtype: torch.dtype, width: int, window: int | None, rate: float) -> None:
    device, lengths = batch.ids.device, batch.lengths
    row_of, positions = (on_device(each, device) for each in (np.repeat(range(3), lengths), counting(lengths)))
    near = (positions[:, None] - positions).abs() <= (lengths.max() if window is None else window)
    seen = ((row_of[:, None] == row_of) & near)[batch.read]
    kept = _kept_scores(kernel, batch, dtype, width) if rate else seen.expand(_HEADS, -1, -1)
    if abs((share := float(kept[:, seen].float().mean())) - (1 - rate)) > 0.07:
        raise ValueError(f"dropout of {rate} kept {share:.2f} of the scores")

    def square(*packed: torch.Tensor) -> torch.Tensor:
        query, key, value = (each.float().transpose(0, 1) for each in packed)
        weights = (query @ key.mT / width**0.5).masked_fill(~seen, -torch.inf).softmax(-1)
        return ((weights * kept / (1 - rate)) @ value).transpose(0, 1)

    def outcome(attend: Kernel) -> list[torch.Tensor]:
        drawn = torch.randn(4, len(row_of), _HEADS, width, generator=torch.Generator().manual_seed(0)).to(device, dtype)
        inputs = [each.clone().requires_grad_() for each in (drawn[0, batch.read], drawn[1], drawn[2])]
        result = attend(*inputs).to(dtype)
        return [each.float() for each in (result, *torch.autograd.grad(result, inputs, drawn[3, batch.read]))]

    torch.testing.assert_close(outcome(kernel), outcome(square), atol=0.05, rtol=0.05)


def _kept_scores(kernel: Kernel, batch: Batch, dtype: torch.dtype, width: int) -> torch.Tensor:
    """[heads, queries, keys], true where dropout keeps a score. With one-hot values, the output shows `width` keys."""
    tokens, shown = len(batch.ids), []
    zeros = torch.zeros(tokens, _HEADS, width, dtype=dtype, device=batch.ids.device)
    one_hot = torch.eye(tokens, -(-tokens // width) * width, dtype=dtype, device=zeros.device)
    for part in one_hot.split(width, 1):
        shown.append(kernel(zeros[batch.read], zeros, part[:, None].repeat(1, _HEADS, 1)) != 0)
    return torch.cat(shown, -1)[..., :tokens].transpose(0, 1)
