"""A benchmark as a job uses it: read, checked, and sampled or cut into folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sublang.config.finetuning import Finetune
from sublang.errors import SublangError, suggest
from sublang.eval.checks import check_data, label_separator
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.folds import cross_validated
from sublang.eval.data.splits import Splits, read_splits, warn_about_data
from sublang.eval.kind import find_kind
from sublang.finetune.seen import Seen
from sublang.finetune.selection.unlabelled import check_unlabelled
from sublang.finetune.training.spec import View
from sublang.runtime import console
from sublang.storage.models import ModelFiles, find_model

_TRAINED_ON = "examples_left_out_that_a_model_was_trained_on"


@dataclass(frozen=True)
class Data:
    benchmark: Benchmark
    settings: Finetune  # this benchmark's
    whole: Splits
    used: Splits  # sampled, or cut into folds
    views: Sequence[View]  # one for each fold

    @classmethod
    def of(cls, benchmark: Benchmark, whole: Splits, settings: Finetune) -> Self:
        name = benchmark.name
        if settings.folds:
            used = cross_validated(name, whole, settings.folds, settings.train_size, settings.dev_size)
            views = [View(name, part, part, fold) for fold, part in enumerate(used.folds)]
        else:
            used = whole.sampled(settings.train_size, settings.dev_size, settings.test_size, settings.dev_only)
            views = [View(name, used, whole)]
        return cls(benchmark, settings, whole, used, views)

    @property
    def name(self) -> str:
        return self.benchmark.name

    def with_fewer_labels(self, count: int) -> Self:
        views = [replace(view, splits=view.splits.sampled(count, None, None, self.used.on_dev)) for view in self.views]
        return replace(self, views=views, settings=self.settings.model_copy(update={"train_size": count}))


def read_data(
    benchmarks: Sequence[Benchmark], settings: Finetune, models: Sequence[ModelFiles], has_corpus: bool
) -> list[Data]:
    """Read every benchmark and check its settings. Call it first, or a mistake may cost days of training."""
    names = [benchmark.name for benchmark in benchmarks]
    for name in settings.by_benchmark:
        if name not in names:
            raise SublangError(f'finetune.by_benchmark: "{name}" is not among the benchmarks. {suggest(name, names)}')
    return [_read(benchmark, settings.of_benchmark(benchmark.name), models, has_corpus) for benchmark in benchmarks]


def _read(benchmark: Benchmark, settings: Finetune, models: Sequence[ModelFiles], has_corpus: bool) -> Data:
    if self_training := settings.self_training:
        check_unlabelled(benchmark.name, self_training, has_corpus)
        if self_training.teacher:
            models = [*models, find_model(self_training.teacher)]
    splits = read_splits(benchmark)
    for model in models:
        splits = _without_trained_on(benchmark.name, splits, model, settings)
    _refuse_joined_labels(benchmark, splits)
    warn_about_data(benchmark.name, splits)
    for warning in check_data(find_kind(benchmark.kind), splits.by_name, splits.notes).warnings():
        console.warn(f"{benchmark.name}: {warning}")
    if self_training and self_training.teacher:
        models[-1].check_length(settings.max_length or 0, "finetune.max_length")
    return Data.of(benchmark, splits, settings)


def _without_trained_on(name: str, splits: Splits, model: ModelFiles, settings: Finetune) -> Splits:
    """Leave out of scoring, for all the models alike, the examples that this one was trained on."""
    scored = ["dev"] if settings.dev_only else ["test"]
    if settings.folds:
        scored = ["train", "dev", "test"]
    seen = Seen.by(model.folder)
    kept: dict[str, Any] = {
        split: [example for example in splits.by_name[split] if not seen.holds(example.texts)] for split in scored
    }
    if not any(kept.values()):
        raise SublangError(
            f"{name}: {model.name} was trained on every example that would be scored. Score it on other examples, "
            "or give the encoder that it started from."
        )
    left_out = sum(len(splits.by_name[split]) - len(kept[split]) for split in scored)
    return replace(splits, **kept, notes=dict(Counter(splits.notes) + Counter({_TRAINED_ON: left_out})))


def _refuse_joined_labels(benchmark: Benchmark, splits: Splits) -> None:
    undecided = benchmark.multilabel is None and not (benchmark.label_separator or benchmark.is_public)
    if undecided and "multilabel" in find_kind(benchmark.kind).benchmark_keys:
        mark = label_separator(Counter(label for example in splits.train for label in example.classes))
        if mark:
            raise SublangError(
                f'{benchmark.name}: its labels seem to be joined by "{mark}". If so, set label_separator: "{mark}". '
                "If each cell is one label, set multilabel: false."
            )
