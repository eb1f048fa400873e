"""A few real steps of a fine-tune, to learn how long a whole one will take."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from sublang.config.recipe import Finetune
from sublang.finetune.runner import run_items
from sublang.finetune.tasks.task import Item
from sublang.finetune.training.phases import plain_phases
from sublang.finetune.training.preparation import Prepared
from sublang.finetune.training.self_training import student_epochs
from sublang.finetune.training.steps import Training

_SECONDS, _READ_TOKENS = 1.5, 2000
_USUAL_SHARE = 0.5  # of its epochs that a long fine-tune takes before it stops early


@dataclass(frozen=True)
class Pace:
    """One model's speed on one benchmark, in seconds."""

    data: Prepared
    loading: float
    training: float  # for a token
    reading: float  # for a token, without gradients

    def plain(self, settings: Finetune) -> float:
        """Estimates one fine-tune. `settings` may train on fewer examples than were prepared."""
        (phase,) = plain_phases(self.data, settings)
        share = min((settings.train_size or np.inf) / len(self.data.splits.train), 1)
        usual = max(_USUAL_SHARE * phase.epochs, 2 * (settings.patience or phase.epochs))
        return self._total(min(phase.epochs, usual), share * phase.tokens)

    def student(self, settings: Finetune, passages: int) -> float:
        own, gold = settings.self_training, _tokens(self.data.train)
        assert own
        epochs = student_epochs(own, (passages + len(self.data.train)) // settings.batch_size + 1)
        extra = epochs * passages * self.example_tokens * self.training
        return self._total(epochs + own.gold_epochs, gold) + extra

    def labelling(self, passages: int) -> float:
        return self.loading + passages * self.example_tokens * self.reading

    @property
    def example_tokens(self) -> float:
        return _tokens(self.data.train) / len(self.data.splits.train)

    def _total(self, epochs: float, tokens: float) -> float:
        read = epochs * _tokens(self.data.dev) + _tokens(self.data.test)
        # Saving the model takes about as long as loading it.
        return 2 * self.loading + epochs * tokens * self.training + read * self.reading


def measure_pace(data: Prepared, settings: Finetune) -> Pace:
    began, (phase,) = time.perf_counter(), plain_phases(data, settings)
    ids = [row.ids for item in data.train for row in item.rows]
    training = Training(data, settings, 0, np.concatenate([*ids, [data.task.vocabulary.mask_id or ids[0][0]]]))
    training.start_phase(1)
    loading = time.perf_counter() - began

    batches = chain.from_iterable(phase.batches(data.task, settings, np.random.default_rng(n)) for n in count())
    float(training.step(training.task, next(batches), 0))  # to warm up; reading the loss waits for the device
    began, trained = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < _SECONDS:
        float(training.step(training.task, batch := next(batches), 0))
        trained += _tokens(batch)

    sample = data.train[: max(round(_READ_TOKENS * len(data.train) / _tokens(data.train)), 1)]
    began = time.perf_counter()
    run_items(training.runner, sample, len(data.splits.train), lambda _: None)
    return Pace(data, loading, seconds / trained, (time.perf_counter() - began) / _tokens(sample))


def _tokens(items: Sequence[Item]) -> int:
    return sum(item.tokens for item in items)
