"""Masked language modelling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sublang.encoder.batch import Batch, Row, on_device, pack
from sublang.encoder.flops import FlopCount
from sublang.encoder.forward import Encoder
from sublang.pretrain.masking import Masked
from sublang.pretrain.objectives.cross_entropy import IGNORED, summed_cross_entropy


@dataclass(frozen=True)
class MicroBatch:
    batch: Batch
    labels: torch.Tensor  # [reads]
    targets: int


def collate(sequences: Sequence[Masked], filler: np.ndarray, device: torch.device) -> MicroBatch:
    rows = [Row(sequence.ids, sequence.targets) for sequence in sequences]
    labels = [sequence.labels for sequence in sequences]
    targets = sum(map(len, labels))
    if not targets:
        # Every rank must run every module in every pass: ZeRO gathers weights and reduces gradients collectively.
        rows, labels = [Row(filler, np.array([0]))], [np.array([IGNORED])]
    return MicroBatch(pack(rows, device), on_device(np.concatenate(labels), device), targets)


class MaskedLanguageModel(torch.nn.Module):
    def __init__(self, model: Any, recompute: bool = False) -> None:
        super().__init__()
        self.encoder = Encoder(model, recompute)
        self._count = FlopCount(model) if self.encoder.fast else None

    def flops(self, micro: MicroBatch) -> int:
        """What training on it needs, forward and backward. 0 where that is not known."""
        return 3 * self._count.forward(micro.batch) if self._count and micro.targets else 0

    def forward(self, micro: MicroBatch) -> torch.Tensor:
        """The cross-entropy, summed over the targets."""
        return summed_cross_entropy(self.encoder(micro.batch), micro.labels)
