"""Spends the time that `sublang init` is given, in order of gain. docs/reference/rules.md lists the order."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

from sublang.config.finetuning import FEWEST_EPOCHS, MOST_EPOCHS, default_epochs
from sublang.errors import SublangError

PAYING_MLM_TOKENS = 20_000_000  # no study shows a dependable gain from much less
_UNITS = {"h": 3600, "m": 60, "s": 1}
_BATCH_TOKENS = {"distil": 1024, "mlm": 16_384}
_MOST_PASSES = {"distil": 4, "mlm": 100}  # over any one text
_MOST_STEPS = {"distil": 500, "mlm": 6000}
_FEWEST_STEPS = 20
_MOST_TASK_SHARE = 0.25
_SHORT_STEPS = 104  # of a fine-tune, with which a large encoder learns 200 labels
_SHORT_RATE = 1e-4
_FROZEN_RATE = 2e-4  # with the lower half frozen
_FOLDS = 3
_SPENT = 0.97  # of the time, at most, since the estimate has an error


def seconds_in(time: str) -> float:
    """Read a time such as 30m, 1.5h or 1h30m."""
    part = r"(\d+(?:\.\d+)?) ?([hms])[a-z]* ?"
    spelt = str(time).strip().lower()
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, spelt))
    if not (seconds and re.fullmatch(f"(?:{part})+", spelt)):
        raise SublangError(f"--time {time}: this is no time. Give it with its unit, as in 10m, 1h or 1h30m.")
    return seconds


@dataclass(frozen=True)
class Budget:
    """What a recipe does. With no teachers, a student's are its own encoder's seeds."""

    models: tuple[str, ...]
    teachers: tuple[str, ...] = ()
    objective: Literal["distil", "mlm"] = "distil"
    steps: int = 0
    passages: int = 0
    epochs: int | None = None
    learning_rate: float | None = None
    frozen_layers: int | None = None
    teacher_epochs: int | None = None
    teacher_frozen_layers: int | None = None
    teacher_seeds: int | None = None
    seeds: int = 1
    train_size: int | None = None
    folds: int | None = None
    refit: bool = False
    steer: bool = False

    @property
    def batch_tokens(self) -> int:
        return _BATCH_TOKENS[self.objective]

    @property
    def tokens(self) -> int:
        return self.steps * self.batch_tokens

    @property
    def races(self) -> bool:
        return len(self.models) > 1 or len(self.teachers) > 1

    def task_weight(self, task_tokens: float) -> float:
        """The weight of the task's own text beside the corpus's 1: a quarter of the tokens, if there is enough."""
        if not self.steps or self.folds:  # in cross-validation that text is scored
            return 0
        share = min(_MOST_TASK_SHARE, _MOST_PASSES[self.objective] * task_tokens / self.tokens)
        return float(f"{share / (1 - share):.2g}")

    def pretrain_keys(self) -> dict[str, Any]:
        keys: dict[str, Any] = {"objective": self.objective, "steps": self.steps, "batch_tokens": self.batch_tokens}
        if self.objective == "distil":
            keys |= {"max_length": 64, "learning_rate": 3e-4, "warmup": 0.1, "heldout_tokens": 4096}
        return keys | {"zero_stage": 1, "checkpoint_every": 200}

    def finetune_keys(self) -> dict[str, Any]:
        """No fine-tune stops early, so that its time is known."""
        keys: dict[str, Any] = {"seeds": self.seeds, "epochs": self.epochs, "patience": None}
        optional = {
            "learning_rate": self.learning_rate,
            "frozen_layers": self.frozen_layers,
            "train_size": self.train_size,
            "folds": self.folds,
            "refit": self.refit,
        }
        keys |= {key: value for key, value in optional.items() if value}
        if self.passages:
            keys["self_training"] = {"passages": self.passages}
        if self.passages and self.teachers:
            keys["self_training"] |= {
                "teacher": list(self.teachers),
                "teacher_seeds": self.teacher_seeds or 1,
                "teacher_epochs": self.teacher_epochs,
                "teacher_frozen_layers": self.teacher_frozen_layers,
                "teacher_rate": _short_rate(self.teacher_frozen_layers),
            }
        return keys


@dataclass(frozen=True)
class Means:
    """What there is to spend the time on."""

    model: str  # the user's, or else the small encoder
    large: tuple[str, ...]  # those that may teach it, the preferred first
    is_given: bool  # whether `model` must be the base
    has_gpu: bool
    text_tokens: int
    large_layers: int = 0  # the fewest that one of them has
    examples: int = 0  # to train on
    epoch_steps: int = 0
    self_trains: bool = False
    small_test: bool = False  # whether its score would be mostly luck

    def most_steps(self, objective: str) -> int:
        steps = round(_MOST_PASSES[objective] * self.text_tokens / _BATCH_TOKENS[objective])
        return min(max(steps, _FEWEST_STEPS), _MOST_STEPS[objective])


def spend(seconds: float, means: Means, cost: Callable[[Budget], float]) -> Budget:
    """Take each improvement in turn if the run then still fits. The result may not fit, if nothing does."""

    def fits(budget: Budget) -> bool:
        return cost(budget) <= _SPENT * seconds

    if not means.examples:
        return _pretraining_alone(means, fits)
    short = min(max(round(_SHORT_STEPS / means.epoch_steps), FEWEST_EPOCHS), MOST_EPOCHS)
    budget = Budget((means.model,), epochs=short)
    if not fits(budget):
        return _cut_down(budget, means, fits)
    budget = next(filter(fits, _with_large_encoders(budget, means, short)), budget)
    for improve in _improvements(means, short):
        if fits(better := improve(budget)):
            budget = better
    return budget


def _pretraining_alone(means: Means, fits: Callable[[Budget], bool]) -> Budget:
    """With no labels nothing can be raced, so the preferred encoder is taken."""
    if means.has_gpu and means.large and not means.is_given:
        budget = Budget(means.large[:1], objective="mlm")
    else:
        budget = Budget((means.model,), means.large[:1], "distil" if means.large else "mlm")
    budget = replace(budget, steps=means.most_steps(budget.objective))
    while budget.steps > _FEWEST_STEPS and not fits(budget):
        budget = replace(budget, steps=max(int(0.95 * budget.steps), _FEWEST_STEPS))
    return budget


def _cut_down(budget: Budget, means: Means, fits: Callable[[Budget], bool]) -> Budget:
    """Fewer epochs, and then fewer examples, but never so few steps that nothing is learnt."""
    assert budget.epochs
    fewest_epochs = max(round(_SHORT_STEPS / means.epoch_steps / 2), 1)
    for epochs in range(budget.epochs, fewest_epochs - 1, -1):
        if fits(budget := replace(budget, epochs=epochs)):
            return budget
    size = means.examples
    while not fits(budget) and (size := int(0.9 * size)) / means.examples * means.epoch_steps >= _SHORT_STEPS:
        budget = replace(budget, train_size=size)
    return budget


def _with_large_encoders(budget: Budget, means: Means, epochs: int) -> Iterator[Budget]:
    """The ways to use them, the best first. On a GPU one is the base. On a CPU it teaches, if there is the time."""
    counts = range(len(means.large), 0, -1)
    may_freeze = means.self_trains and not means.has_gpu  # on relations, a small encoder that learns whole did as well
    freezings = (None, means.large_layers // 2 or None) if may_freeze else (None,)
    if means.self_trains and (means.is_given or not means.has_gpu):
        for frozen, count in product(freezings, counts):
            teachers = means.large[:count]
            yield replace(budget, teachers=teachers, teacher_epochs=epochs, teacher_frozen_layers=frozen, passages=1000)
    if not means.is_given:
        for frozen, count in product(freezings, counts):
            yield replace(budget, models=means.large[:count], frozen_layers=frozen, learning_rate=_short_rate(frozen))


def _short_rate(frozen_layers: int | None) -> float:
    return _FROZEN_RATE if frozen_layers else _SHORT_RATE


def _improvements(means: Means, short: int) -> Iterator[Callable[[Budget], Budget]]:
    def setting(**changes: Any) -> Callable[[Budget], Budget]:
        return lambda budget: replace(budget, **changes)

    def passages(count: int) -> Callable[[Budget], Budget]:
        return setting(passages=count * means.self_trains)

    def pretraining(share: float) -> Callable[[Budget], Budget]:
        return lambda budget: _pretrained(budget, means, share)

    def where(holds: Callable[[Budget], object], **changes: Any) -> Callable[[Budget], Budget]:
        return lambda budget: replace(budget, **changes) if holds(budget) else budget

    longer = min(round(1.5 * short), MOST_EPOCHS)

    # A better model
    yield from map(passages, (1000, 1500, 2000))
    for epochs in range(short, longer):
        yield setting(epochs=epochs + 1)
    yield from map(pretraining, (0.4, 0.6, 0.8, 1))
    yield setting(refit=means.small_test)
    yield from map(passages, (2500, 3000, 4000))
    for epochs in range(short, longer):
        yield where(lambda budget: budget.teachers, teacher_epochs=epochs + 1)
    for epochs in range(longer, default_epochs(means.epoch_steps)):
        yield setting(epochs=epochs)
    yield setting(epochs=None, learning_rate=None, frozen_layers=None)
    # A better score of it. In cross-validation a race or steering could score only the few dev examples.
    yield setting(seeds=2)
    yield where(lambda budget: means.small_test and not budget.races, folds=_FOLDS)
    yield setting(seeds=3)
    yield where(lambda budget: budget.steps and not budget.folds, steer=True)
    yield where(lambda budget: budget.teachers and budget.passages, teacher_seeds=2)
    for seeds in range(4, 11):
        yield setting(seeds=seeds)


def _pretrained(budget: Budget, means: Means, share: float) -> Budget:
    """Distil into a small base. Give any other MLM, but only where that can pay."""
    if budget.models == (means.model,) and means.large:
        steps = max(round(share * means.most_steps("distil")), _FEWEST_STEPS)
        return replace(budget, objective="distil", steps=steps, teachers=budget.teachers or means.large[:1])
    with_mlm = replace(budget, objective="mlm", steps=round(share * means.most_steps("mlm")))
    return with_mlm if means.has_gpu and with_mlm.tokens >= PAYING_MLM_TOKENS else budget
