"""The candidates of a job, and the fine-tunes that each needs. The run, its progress and `--plan` share this list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from sublang.config.finetuning import Finetune
from sublang.eval.scoring.outcomes import STUDENT_SUFFIX
from sublang.finetune.selection.data import Data
from sublang.finetune.tasks import task_class
from sublang.finetune.tasks.task import TextTask
from sublang.finetune.training.spec import FINE_TUNE, FROZEN, PROBE, FitSpec, SoftLabels, resolve
from sublang.storage.artifacts import Stage
from sublang.storage.code_versions import versioned_stage
from sublang.storage.models import ModelFiles
from sublang.storage.tracking.names import safe_name

Role = Literal["encoder", "teacher", "student", "learning_curve", "probe", "simple"]
FEWEST_OWN_TEACHERS = 2  # one alone would mostly teach its own mistakes
_FEWEST_DEV = 50  # examples; with fewer, a race's finalists are scored by folds of the training labels
_PROBED_EXAMPLES = 1000
_PROBE_EPOCHS = 2  # of a kind that has no linear probe


@dataclass(frozen=True)
class Candidate:
    """A way to make a task model."""

    name: str
    role: Role
    data: Data
    model: ModelFiles
    settings: Finetune
    soft_labels: Sequence[SoftLabels] = ()  # a student's, one for each fold
    taught_by: Sequence[str] = ()
    method: str = FINE_TUNE
    is_racing: bool = False

    def changed(self, **settings: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=settings))

    @property
    def rates(self) -> list[float]:
        if self.method != FINE_TUNE:
            return [0.0]
        return self.settings.rates(self.model.width, self.data.benchmark.kind)

    @cached_property
    def resolved(self) -> Finetune:
        return resolve(self.settings, self.model, self.data.used, self.role == "student")

    def folder(self, out: Path) -> Path:
        return out / "finetune" / safe_name(self.name) / self.data.name

    def fits(self, out: Path, seed: int, rate: float, title: str = "") -> "list[Fit]":
        """One fine-tune for each fold."""
        fits = []
        for number, view in enumerate(self.data.views):
            soft_labels = self.soft_labels[number] if self.soft_labels else None
            spec = FitSpec(view, self.model, self.resolved, rate, seed, soft_labels, method=self.method)
            parts = [self.data.name, self.name]
            if self.method == FINE_TUNE:
                parts.append(title or f"seed {seed}")
            if view.fold is not None:
                parts.append(f"fold {view.fold + 1}")
            fits.append(Fit.of(self, spec, ", ".join(parts), out))
        return fits

    def search(self, out: Path, seed: int) -> "dict[float, list[Fit]]":
        """The first seed tries every rate, if there is a choice."""
        if len(self.rates) == 1:
            return {}
        return {rate: self.fits(out, seed, rate, f"rate {rate:g}") for rate in self.rates}

    def seeds(self, first: int) -> range:
        return range(first, first + self.settings.seeds)


@dataclass(frozen=True)
class Fit:
    """One fine-tune, and the folder in which it is kept under its key, so that none is ever repeated."""

    candidate: Candidate
    spec: FitSpec
    stage: Stage

    @classmethod
    def of(cls, candidate: Candidate, spec: FitSpec, title: str, out: Path) -> Self:
        stage = versioned_stage("finetune", title, out, spec.described())
        return cls(candidate, spec, replace(stage, folder=out / "trials" / candidate.data.name / stage.key))

    @property
    def shown(self) -> Stage:
        """The copy of its seed's results that has a readable name. The first fold's key stands for all."""
        out = self.stage.folder.parents[2]
        return replace(self.stage, folder=self.candidate.folder(out) / f"seed-{self.spec.seed}")


def line_up(data: Data, models: Mapping[str, ModelFiles], with_simple: bool = False) -> list[Candidate]:
    """Every candidate on one benchmark. Where dev is yet to choose, the first encoder or largest teacher stands in."""
    encoders = [Candidate(name, "encoder", data, model, data.settings) for name, model in models.items()]
    candidates = list(encoders)
    if with_simple:
        candidates += simple_of(encoders[0])
    if data.settings.self_training and can_self_train(data):
        teachers = sorted((teacher_of(data, model) for model in data.teachers), key=lambda teacher: -teacher.model.size)
        if data.races_teachers:
            candidates += planned_race(teachers)
        candidates += [teachers[0] if teachers else own_teacher(encoders[0]), student_of(encoders[0])]
    for encoder in encoders:
        candidates += curve_of(encoder.changed(learning_rate=encoder.rates[0]))
    return candidates


def simple_of(encoder: Candidate) -> list[Candidate]:
    """The floors that can be kept as a model, and for a classifier the frozen encoder under a linear head."""
    if not (encoder.settings.simple_models and encoder.settings.keep_best):
        return []
    task = task_class(encoder.data.whole.scoring)
    simple = replace(encoder, role="simple").changed(seeds=1)
    floors = [replace(simple, name=name, method=name).changed(read_at="first") for name in task.kept_floors]
    if issubclass(task, TextTask) and _has_linear_head(encoder):
        floors.append(_frozen(replace(simple, name=f"{encoder.name} (frozen)"), FROZEN))
    return floors


def _has_linear_head(candidate: Candidate) -> bool:
    from sublang.encoder.load import has_head, load_config

    config = load_config(candidate.model)
    is_tagger = has_head(config, "token") and not config.is_encoder_decoder
    return is_tagger and bool(task_class(candidate.data.whole.scoring).kept_floors)


def _frozen(candidate: Candidate, method: str) -> Candidate:
    is_relation = any(example.is_relation for example in candidate.data.used.train[:1])
    return replace(candidate, method=method).changed(read_at="auto" if is_relation else "mean")


def probe_of(entrant: Candidate) -> Candidate:
    """Cheap evidence of how an encoder would do. Under cross-validation, only dev's labels may be scored."""
    probe = replace(entrant, name=f"{entrant.name} (probe)", role="probe", data=entrant.data.on_dev(_PROBED_EXAMPLES))
    probe = probe.changed(seeds=1, learning_rate=entrant.rates[0])
    if _has_linear_head(entrant):
        return _frozen(probe, FROZEN if entrant.settings.folds else PROBE)
    return probe.changed(epochs=_PROBE_EPOCHS, patience=None)


def finalist_of(entrant: Candidate) -> Candidate:
    """With enough dev examples this is the entrant's first seed, which the winner then reuses."""
    data = entrant.data
    if len(data.used.dev) < _FEWEST_DEV and not data.settings.folds:
        entrant = replace(entrant, role="probe", data=data.in_training_folds(2))
    return entrant.changed(seeds=1)


def planned_race(entrants: Sequence[Candidate]) -> list[Candidate]:
    """The candidates of a race on one benchmark, if the first entrants are the finalists."""
    finalists = min(entrants[0].settings.finalists, len(entrants)) if entrants else 0
    planned = list(map(probe_of, entrants)) if len(entrants) > finalists or finalists == 1 else []
    if finalists > 1:
        planned += map(finalist_of, entrants[:finalists])
    return [replace(candidate, is_racing=True) for candidate in planned]


def can_self_train(data: Data) -> bool:
    return getattr(task_class(data.whole.scoring), "self_trains", False)


def own_teacher(encoder: Candidate) -> Candidate:
    """It shares the encoder's fine-tunes."""
    settings = encoder.data.settings
    assert settings.self_training
    seeds = settings.self_training.teacher_seeds or max(settings.seeds, FEWEST_OWN_TEACHERS)
    return replace(encoder, role="teacher").changed(seeds=seeds)


def teacher_of(data: Data, model: ModelFiles) -> Candidate:
    teacher = Candidate(f"{model.title} (teacher)", "teacher", data, model, data.settings).changed(seeds=1)
    if settings := data.settings.self_training:
        teacher = teacher.changed(seeds=settings.teacher_seeds or 1)
        if settings.teacher_epochs:
            teacher = teacher.changed(epochs=settings.teacher_epochs, patience=None)
        if settings.teacher_rate:
            teacher = teacher.changed(learning_rate=settings.teacher_rate)
        if settings.teacher_frozen_layers:
            teacher = teacher.changed(frozen_layers=settings.teacher_frozen_layers)
    return teacher


def student_of(encoder: Candidate) -> Candidate:
    """It is yet to be given its soft labels."""
    student = replace(encoder, name=encoder.name + STUDENT_SUFFIX, role="student")
    return student.changed(seeds=encoder.data.settings.seeds, learning_rate=encoder.rates[0])


def curve_of(encoder: Candidate) -> list[Candidate]:
    """The encoder on each smaller number of labels that the learning curve asks for."""
    sizes = sorted({size for size in encoder.settings.learning_curve if size < len(encoder.data.used.train)})
    return [
        replace(
            encoder.changed(train_size=size),
            name=f"{encoder.name}-{size}-examples",
            role="learning_curve",
            data=encoder.data.with_fewer_labels(size),
        )
        for size in sizes
    ]


def planned_fits(candidates: Iterable[Candidate], out: Path, first_seed: int) -> list[Fit]:
    """Their distinct fine-tunes, as if the first rate won. Seeds that `max_seeds` adds cannot be known."""
    fits: dict[tuple[Path, bool], Fit] = {}
    for candidate in candidates:
        is_student = candidate.role == "student"  # until it has its soft labels, its key may be its encoder's
        groups = list(candidate.search(out, first_seed).values())
        groups += [candidate.fits(out, seed, candidate.rates[0]) for seed in candidate.seeds(first_seed)]
        for group in groups:
            for fit in group:
                fits.setdefault((fit.stage.folder, is_student), fit)
    return list(fits.values())
