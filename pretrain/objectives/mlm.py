"""Masked language modelling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sublang.encoder.batch import Batch, Row, on_device, pack
from sublang.encoder.forward import Encoder
from sublang.pretrain.masking import Masked

IGNORED = -100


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

    def forward(self, micro: MicroBatch) -> torch.Tensor:
        """The cross-entropy, summed over the targets."""
        logits = self.encoder(micro.batch).float()
        return torch.nn.functional.cross_entropy(logits, micro.labels, ignore_index=IGNORED, reduction="sum")
