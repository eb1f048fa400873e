"""Attention over packed sequences, in which no query sees a key of another row. Three kernels compute it alike."""

from functools import cached_property

import torch

from sublang.encoder.attention.rectangles import Rectangles
from sublang.encoder.attention.tiles import tile
from sublang.encoder.attention.tilewise import QUERIES, Tilewise
from sublang.encoder.attention.varlen import Varlen, passes_check
from sublang.encoder.batch import Batch

# The CPU's kernel keeps every score for the backward pass. Beyond this length, only dropout is worth that memory.
_KEPT_TO = 1024
VARLEN_DEVICES = {"cuda"}


class NeedsFlashAttention(Exception):
    """A batch has its rows' bounds only on the device, where the other kernels cannot read them."""


class Attention:
    """Attention for one batch, to keys at most `window` away. With `read_only`, only read positions are queries.

    Layers share it, so a kernel's layout is worked out once.
    """

    def __init__(self, batch: Batch, read_only: bool, window: int | None = None) -> None:
        self._batch, self._read_only, self._window, self._device = batch, read_only, window, batch.ids.device

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rate: float) -> torch.Tensor:
        """[queries, heads, width] over [tokens, heads, width] gives [queries, heads * width]. `rate` is the dropout."""
        if not len(query):
            return (query + key.sum() + value.sum()).flatten(1)
        if self._device.type in VARLEN_DEVICES and self._suits_varlen(value, rate):
            return self.varlen(query, key, value, rate).flatten(1)
        if self._batch.bounds is not None:
            raise NeedsFlashAttention
        if self._device.type == "cpu" and (rate or (value.requires_grad and self._batch.lengths.max() <= _KEPT_TO)):
            return self.tilewise(query, key, value, rate).flatten(1)
        return self.rectangles(query, key, value, rate).flatten(1)

    def _suits_varlen(self, value: torch.Tensor, rate: float) -> bool:
        if self._read_only and (self._window is not None or not self._batch.read_counts.all()):
            return False
        if value.dtype not in (torch.bfloat16, torch.float16):
            return False
        return passes_check(self._device, value.dtype, value.shape[-1], self._read_only, self._window, rate > 0)

    @cached_property
    def rectangles(self) -> Rectangles:
        return Rectangles(tile(self._batch, self._read_only, self._window), self._device)

    @cached_property
    def tilewise(self) -> Tilewise:
        most = None if self._read_only else QUERIES
        return Tilewise(tile(self._batch, self._read_only, self._window, most))

    @cached_property
    def varlen(self) -> Varlen:
        return Varlen(self._batch, self._read_only, self._window)
