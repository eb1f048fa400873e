"""A few real steps of a fine-tune, to learn how long a whole one will take."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from sublang.config.finetuning import default_epochs
from sublang.config.recipe import Finetune
from sublang.eval.data.splits import Splits
from sublang.finetune.runner import run_items
from sublang.finetune.tasks.task import Item
from sublang.finetune.training.phases import plain_phases
from sublang.finetune.training.preparation import Prepared
from sublang.finetune.training.self_training import student_epochs
from sublang.finetune.training.steps import Training

_SECONDS, _FEWEST_STEPS, _READ_TOKENS = 1.5, 3, 2000
_USUAL_SHARE = 0.5  # of its epochs that a long fine-tune takes before it stops early


@dataclass(frozen=True)
class Pace:
    """One model's speed on one benchmark. All but `items` and `tokens` are in seconds."""

    loading: float  # saving takes about as long
    copying: float  # its weights, after an epoch
    training: float  # for an example
    reading: float  # for an example, without gradients
    items: float  # that an example has in an epoch
    tokens: float  # in an example

    def steps(self, examples: int, settings: Finetune) -> int:
        """In an epoch."""
        return math.ceil(examples * self.items / settings.batch_size)

    def plain(self, splits: Splits, settings: Finetune) -> float:
        epochs: float = settings.epochs or default_epochs(self.steps(len(splits.train), settings))
        if settings.patience:
            epochs = min(epochs, max(_USUAL_SHARE * epochs, 2 * settings.patience))
        return self._total(splits, epochs)

    def student(self, splits: Splits, settings: Finetune, passages: int) -> float:
        assert settings.self_training
        epochs = student_epochs(settings.self_training, self.steps(passages + len(splits.train), settings))
        return self._total(splits, epochs + settings.self_training.gold_epochs) + epochs * passages * self.training

    def read(self, examples: int) -> float:
        return self.loading + examples * self.reading

    def _total(self, splits: Splits, epochs: float) -> float:
        epoch = len(splits.train) * self.training + len(splits.dev) * self.reading + self.copying
        return self.loading + epochs * epoch + self.read(len(splits.test))


def measure_pace(data: Prepared, settings: Finetune) -> Pace:
    (phase,) = plain_phases(data, settings)
    ids = [row.ids for item in data.train for row in item.rows]
    began = time.perf_counter()
    training = Training(data, settings, 0, np.concatenate([*ids, [data.task.vocabulary.mask_id or ids[0][0]]]))
    training.start_phase(1)
    loading = time.perf_counter() - began

    batches = chain.from_iterable(phase.batches(data.task, settings, np.random.default_rng(n)) for n in count())
    float(training.step(training.task, next(batches), 0))  # to warm up; reading the loss waits for the device
    timed: list[Sequence[Item]] = []
    began = time.perf_counter()
    while (seconds := time.perf_counter() - began) < _SECONDS or len(timed) < _FEWEST_STEPS:
        timed.append(next(batches))
        float(training.step(training.task, timed[-1], 0))
    per_token = seconds / sum(map(_tokens, timed))

    began = time.perf_counter()
    with training.after_epoch() as weights:
        weights()
    copying = time.perf_counter() - began

    examples = len(data.splits.train)
    sample = data.train[: max(round(_READ_TOKENS * len(data.train) / _tokens(data.train)), 1)]
    began = time.perf_counter()
    run_items(training.runner, sample, examples, lambda _: None)
    per_read_token = (time.perf_counter() - began) / _tokens(sample)
    tokens = _tokens(data.train) / examples
    items = len(data.train) / examples * phase.tokens / _tokens(data.train)
    return Pace(loading, copying, per_token * phase.tokens / examples, per_read_token * tokens, items, tokens)


def _tokens(items: Sequence[Item]) -> int:
    return sum(item.tokens for item in items)
