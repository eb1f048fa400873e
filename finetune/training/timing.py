"""A few real steps of a fine-tune, to learn how long a whole one will take."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np

from sublang.config.finetuning import default_epochs
from sublang.config.recipe import Finetune
from sublang.encoder.forward import has_fast_path
from sublang.encoder.frozen import KEPT_BYTES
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
    """One model's speed on one benchmark, with no layer frozen. The first four are in seconds."""

    loading: float  # saving takes about as long
    copying: float  # its weights, after an epoch
    training: float  # for an example
    reading: float  # for an example, without gradients
    items: float  # that an example has in an epoch
    tokens: float  # in an example
    layers: int
    kept_tokens: float  # whose states above frozen layers can be kept

    def steps(self, examples: int, settings: Finetune) -> int:
        """In an epoch."""
        return math.ceil(examples * self.items / settings.batch_size)

    def plain(self, splits: Splits, settings: Finetune) -> float:
        epochs: float = settings.epochs or default_epochs(self.steps(len(splits.train), settings))
        if settings.patience:
            epochs = min(epochs, max(_USUAL_SHARE * epochs, 2 * settings.patience))
        return self._total(splits, settings, epochs)

    def student(self, splits: Splits, settings: Finetune, passages: int) -> float:
        assert settings.self_training
        epochs = student_epochs(settings.self_training, self.steps(passages + len(splits.train), settings))
        on_labels = self._total(splits, settings, epochs + settings.self_training.gold_epochs)
        frozen = self._frozen_share(settings)
        return on_labels + epochs * passages * ((1 - frozen) * self.training + frozen * self.reading)

    def read(self, examples: int) -> float:
        return self.loading + examples * self.reading

    def _total(self, splits: Splits, settings: Finetune, epochs: float) -> float:
        frozen = self._frozen_share(settings)
        epoch = (1 - frozen) * (len(splits.train) * self.training + len(splits.dev) * self.reading) + self.copying
        examples = len(splits.train) + len(splits.dev)
        kept = min(examples, self.kept_tokens / self.tokens)
        frozen_layers = frozen * self.reading * (kept + epochs * (examples - kept))
        return self.loading + epochs * epoch + frozen_layers + self.read(len(splits.test))

    def _frozen_share(self, settings: Finetune) -> float:
        return (settings.frozen_layers or 0) / self.layers


def measure_pace(data: Prepared, settings: Finetune) -> Pace:
    settings = settings.model_copy(update={"frozen_layers": None})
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
    return Pace(
        loading,
        copying,
        training=per_token * phase.tokens / examples,
        reading=per_read_token * tokens,
        items=items,
        tokens=tokens,
        layers=data.model.layers,
        kept_tokens=KEPT_BYTES / (4 * data.model.width) if has_fast_path(training.model.config) else 0,
    )


def _tokens(items: Sequence[Item]) -> int:
    return sum(item.tokens for item in items)
