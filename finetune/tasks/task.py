"""What a task kind provides to the fine-tuning loop."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from sublang.domains.vocabulary import Vocabulary
from sublang.encoder.batch import Row
from sublang.encoder.load import Head


@dataclass(frozen=True)
class Item:
    """What a batch is made of: the rows that must go through the model together, and their targets."""

    example: int
    rows: tuple[Row, ...]
    targets: np.ndarray | None  # [terms in the loss, ...]; None if it cannot be trained on
    spans: np.ndarray | None = None  # the characters behind each read position, where decoding needs them

    @property
    def tokens(self) -> int:
        return sum(len(row.ids) for row in self.rows)

    @property
    def reads(self) -> int:
        return sum(len(row.read) for row in self.rows)


class Task(ABC):
    head: ClassVar[Head]

    def __init__(self, train: Sequence[Any], vocabulary: Vocabulary, max_length: int) -> None:
        self.vocabulary, self.max_length = vocabulary, max_length
        self.labels = self.find_labels(train)
        self.label_ids = {label: index for index, label in enumerate(self.labels)}

    @abstractmethod
    def find_labels(self, train: Sequence[Any]) -> list[str]:
        """The head's outputs, in an order that depends on their names alone."""

    @abstractmethod
    def encode(self, examples: Sequence[Any], counts: Counter[str]) -> list[Item]:
        """At least one item for each example. Whatever has to be cut or left out is added to `counts`."""

    @abstractmethod
    def loss(self, logits: torch.Tensor, items: Sequence[Item], targets: torch.Tensor) -> torch.Tensor:
        """The summed loss, from the items' logits, [reads, outputs], and targets, each end to end."""

    @abstractmethod
    def decode(self, example: Any, outputs: Sequence[tuple[Item, np.ndarray]]) -> Any:
        """One example's prediction, from each of its items' logits."""
