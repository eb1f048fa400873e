"""Training only the embedding rows that a task uses.

A task touches a small part of the vocabulary, yet AdamW would pass over the whole table at every step. A row that never
gets a gradient only decays, so that is applied once, when the table is needed. The weights come out the same.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from sublang.encoder.forward import has_fast_path


class UsedRows(nn.Module):
    """Replaces a model's token embeddings with a smaller table that has only the rows of `ids`."""

    def __init__(self, model: Any, ids: np.ndarray) -> None:
        super().__init__()
        table = model.get_input_embeddings()
        self._ids = torch.from_numpy(np.unique(ids)).to(table.weight.device)
        self._slots = torch.zeros(table.num_embeddings, dtype=torch.int64, device=table.weight.device)
        self._slots[self._ids] = torch.arange(len(self._ids), device=table.weight.device)
        self._held = model, table  # in a tuple, where torch does not take them for submodules
        self._decay = 1.0
        self.weight = nn.Parameter(table.weight.detach()[self._ids])
        # Other architectures may tie or scale their embeddings, so they keep the table.
        self._active = has_fast_path(model.config) and table.weight.requires_grad and table.padding_idx not in ids
        if self._active:
            model.set_input_embeddings(self)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return nn.functional.embedding(self._slots[ids], self.weight)

    def decay(self, factor: float) -> None:
        self._decay *= factor

    def release(self) -> None:
        """Give the model its whole table back, brought up to date."""
        model, table = self._held
        if self._active:
            table.weight.data.mul_(self._decay)[self._ids] = self.weight.detach()
            self._decay = 1.0
            model.set_input_embeddings(table)

    @contextmanager
    def whole(self) -> Iterator[None]:
        """Release the table for the length of the block."""
        self.release()
        yield
        if self._active:
            self._held[0].set_input_embeddings(self)
