"""The GPU's kernel for sequences of different lengths, and the check that it has to pass first."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch

from sublang import console
from sublang.encoder.attention.tiles import Tiles, tile
from sublang.encoder.batch import Row, counting, on_device, pack
from sublang.errors import first_line

Kernel = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


class Varlen:
    """`tiles` are whole rows, all of them. With a `window`, every position must be a query. It takes no dropout."""

    def __init__(self, tiles: Tiles, window: int | None, device: torch.device) -> None:
        counts = tiles.queries, tiles.keys
        self._bounds = [on_device(np.r_[0, np.cumsum(each)], device).int() for each in counts]
        self._longest = [int(each.max()) for each in counts]
        self._window = (-1, -1) if window is None else (window, window)

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        from torch.nn.attention.varlen import varlen_attn

        packed = (each.contiguous() for each in (query, key, value))
        return varlen_attn(*packed, *self._bounds, *self._longest, window_size=self._window)  # type: ignore


@cache
def passes_check(device: torch.device, dtype: torch.dtype, width: int, read_only: bool, window: int | None) -> bool:
    """Whether results and gradients on a small batch are those of attention over the whole square, with a mask."""
    lengths = np.array([2 * (window or 0) + 37, 3, 20])
    rows = [Row(np.zeros(length), np.arange(0, length, 3 if read_only else 1)) for length in lengths]
    batch = pack(rows, device)
    row_of, positions = (on_device(each, device) for each in (np.repeat(range(3), lengths), counting(lengths)))
    seen = (row_of[:, None] == row_of) & ((positions[:, None] - positions).abs() <= (window or lengths.max()))

    def square(*packed: torch.Tensor) -> torch.Tensor:
        query, key, value = (each.float().transpose(0, 1) for each in packed)
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, seen[batch.read]).transpose(0, 1)

    def outcome(kernel: Kernel) -> list[torch.Tensor]:
        # Its own generator, so that the check leaves dropout's random numbers alone.
        drawn = torch.randn(4, len(row_of), 2, width, generator=torch.Generator().manual_seed(0)).to(device, dtype)
        inputs = [each.clone().requires_grad_() for each in (drawn[0, batch.read], drawn[1], drawn[2])]
        result = kernel(*inputs).to(dtype)
        return [each.float() for each in (result, *torch.autograd.grad(result, inputs, drawn[3, batch.read]))]

    try:
        # It may be called within a forward pass that is being recorded for activation checkpointing.
        apart = torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda tensor: tensor)
        with apart, torch.enable_grad(), torch.autocast(device.type, enabled=False):
            found = outcome(Varlen(tile(batch, read_only, None), window, device))
            torch.testing.assert_close(found, outcome(square), atol=0.05, rtol=0.05)
    except Exception as error:  # whatever the driver or the kernel raises
        console.warn(
            f"The variable-length attention kernel failed its check ({first_line(error)}). Using the portable one."
        )
        return False
    return True
