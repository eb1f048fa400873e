"""The phases of a fine-tune: what each trains on, for how long and at what share of the learning rate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sublang.config.finetuning import default_epochs
from sublang.config.recipe import Finetune
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.finetune.tasks.task import Item, Task
from sublang.finetune.training.preparation import Prepared


@dataclass(frozen=True)
class Phase:
    """Some epochs over one set of items, with a warm-up and a decay of their own."""

    items: list[Item]
    epochs: int
    steps: int  # in an epoch
    tokens: int  # in a typical epoch
    rate: float = 1.0  # as a share of the peak
    mask_rate: float = 0.0
    weighted: bool = True  # whether class weights apply

    @classmethod
    def over(cls, items: list[Item], task: Task, settings: Finetune, epochs: int | None, **options: Any) -> Self:
        typical = task.epoch(items, settings, np.random.default_rng(0))
        steps = math.ceil(len(typical) / settings.batch_size)
        epochs = epochs or default_epochs(steps)
        return cls(items, epochs, steps, sum(item.tokens for item in typical), **options)

    def batches(self, task: Task, settings: Finetune, random: np.random.Generator) -> Iterator[Sequence[Item]]:
        """Yields one epoch's batches."""
        items = task.epoch(self.items, settings, random)
        for numbers in np.split(random.permutation(len(items)), range(0, len(items), settings.batch_size))[1:]:
            yield [masked(items[number], task.vocabulary, self.mask_rate, random) for number in numbers]


def plain_phases(data: Prepared, settings: Finetune) -> list[Phase]:
    return [Phase.over(data.train, data.task, settings, settings.epochs)]


def masked(item: Item, vocabulary: Vocabulary, rate: float, random: np.random.Generator) -> Item:
    """Replaces a share of the item's ordinary tokens with the mask token, if the tokenizer has one."""
    if not rate or vocabulary.mask_id is None:
        return item
    rows = []
    for row in item.rows:
        hidden = (random.random(len(row.ids)) < rate) & ~vocabulary.special[row.ids]
        rows.append(replace(row, ids=np.where(hidden, vocabulary.mask_id, row.ids)))
    return replace(item, rows=tuple(rows))
