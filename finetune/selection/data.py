"""A benchmark as a job uses it: read, checked, and sampled or cut into folds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sublang.config.finetuning import Finetune
from sublang.errors import SublangError, suggest
from sublang.eval.checks import check_data, label_separator
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.folds import cross_validated, in_folds
from sublang.eval.data.splits import Splits, read_splits, warn_about_data
from sublang.eval.kind import find_kind
from sublang.finetune.seen import Seen
from sublang.finetune.selection.unlabelled import check_unlabelled
from sublang.finetune.training.spec import View
from sublang.runtime import console
from sublang.storage.models import ModelFiles, find_entrants, find_model

_TRAINED_ON = "examples_left_out_that_a_model_was_trained_on"


@dataclass(frozen=True)
class Data:
    benchmark: Benchmark
    settings: Finetune  # this benchmark's
    whole: Splits
    used: Splits  # sampled, or cut into folds
    views: Sequence[View]  # one for each fold
    teachers: Sequence[ModelFiles] = ()  # for self-training: one, or those of a race
    skipped_teachers: Mapping[str, str] = field(default_factory=dict)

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

    @property
    def races_teachers(self) -> bool:
        return bool(self.settings.self_training and isinstance(self.settings.self_training.teacher, list))

    def on_dev(self, most: int | None = None) -> Self:
        """Its first fold, or a sample of it, with dev in place of the test set."""
        view = self.views[0]
        return replace(self, views=[replace(view, splits=view.splits.sampled(most, most, None, True), fold=None)])

    def in_training_folds(self, count: int) -> Self:
        """Train and dev together, cut so that each fold's model is scored on the others' examples."""
        view = self.views[0]
        examples = [*view.splits.train, *view.splits.dev]
        views = []
        for number, places in enumerate(in_folds(examples, count)):
            scored = [examples[at] for at in sorted(places)]
            trained = [example for at, example in enumerate(examples) if at not in places]
            splits = replace(view.splits, train=trained, dev=scored, test=scored, on_dev=True)
            views.append(replace(view, splits=splits, fold=number))
        return replace(self, views=views)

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
    teachers: list[ModelFiles] = []
    skipped: dict[str, str] = {}
    if self_training := settings.self_training:
        check_unlabelled(benchmark.name, self_training, has_corpus)
        if isinstance(self_training.teacher, list):
            teachers, skipped = find_entrants(self_training.teacher)
        elif self_training.teacher:
            teachers = [find_model(self_training.teacher)]
    splits = read_splits(benchmark)
    for model in (*models, *teachers):
        splits = _without_trained_on(benchmark.name, splits, model, settings)
    _refuse_joined_labels(benchmark, splits)
    warn_about_data(benchmark.name, splits)
    for warning in check_data(find_kind(benchmark.kind), splits.by_name, splits.notes).warnings():
        console.warn(f"{benchmark.name}: {warning}")
    for model in (*models, *teachers):
        model.check_length(settings.max_length or 0, f"{benchmark.name}: finetune.max_length")
    _check_frozen_layers("finetune.frozen_layers", settings.frozen_layers, models)
    if self_training and self_training.teacher_frozen_layers:
        key = "finetune.self_training.teacher_frozen_layers"
        _check_frozen_layers(key, self_training.teacher_frozen_layers, teachers)
    else:
        _check_frozen_layers("finetune.frozen_layers", settings.frozen_layers, teachers)
    return replace(Data.of(benchmark, splits, settings), teachers=teachers, skipped_teachers=skipped)


def _check_frozen_layers(key: str, layers: int | None, models: Sequence[ModelFiles]) -> None:
    if not layers:
        return
    from sublang.encoder.frozen import check_freezing
    from sublang.encoder.load import load_config

    for model in models:
        check_freezing(key, layers, model.name, load_config(model))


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
