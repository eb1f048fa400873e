"""The candidates of a job, and the fine-tunes that each needs. The run, its progress and `--plan` share this list."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from sublang.config.finetuning import Finetune, SelfTraining
from sublang.eval.scoring.outcomes import STUDENT_SUFFIX
from sublang.finetune.selection.data import Data
from sublang.finetune.tasks import task_class
from sublang.finetune.training.spec import FitSpec, SoftLabels, resolve
from sublang.storage.artifacts import Stage
from sublang.storage.code_versions import versioned_stage
from sublang.storage.models import ModelFiles, find_model
from sublang.storage.tracking.names import safe_name

Role = Literal["encoder", "teacher", "student", "learning_curve", "probe"]
FEWEST_OWN_TEACHERS = 2  # one alone would mostly teach its own mistakes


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

    def changed(self, **settings: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=settings))

    @property
    def rates(self) -> list[float]:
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
            spec = FitSpec(view, self.model, self.resolved, rate, seed, soft_labels)
            parts = [self.data.name, self.name, title or f"seed {seed}"]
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
        return cls(candidate, spec, replace(stage, folder=candidate.folder(out) / "trials" / stage.key))

    @property
    def shown(self) -> Stage:
        """The copy of its seed's results that has a readable name. The first fold's key stands for all."""
        return replace(self.stage, folder=self.stage.folder.parents[1] / f"seed-{self.spec.seed}")


def line_up(data: Data, models: Mapping[str, ModelFiles]) -> list[Candidate]:
    """Every candidate on one benchmark. The first encoder stands in for the one that dev will give the student."""
    encoders = [Candidate(name, "encoder", data, model, data.settings) for name, model in models.items()]
    candidates = list(encoders)
    if data.settings.self_training and can_self_train(data):
        candidates += [teacher_of(encoders[0], data.settings.self_training), student_of(encoders[0])]
    for encoder in encoders:
        candidates += curve_of(encoder.changed(learning_rate=encoder.rates[0]))
    return candidates


def can_self_train(data: Data) -> bool:
    return getattr(task_class(data.whole.scoring), "self_trains", False)


def teacher_of(encoder: Candidate, settings: SelfTraining) -> Candidate:
    """Another model, or else the encoder itself, whose fine-tunes it then shares."""
    if settings.teacher is None:
        seeds = settings.teacher_seeds or max(encoder.data.settings.seeds, FEWEST_OWN_TEACHERS)
        return replace(encoder, role="teacher").changed(seeds=seeds)
    data = encoder.data
    teacher = Candidate(f"{settings.teacher} (teacher)", "teacher", data, find_model(settings.teacher), data.settings)
    teacher = teacher.changed(seeds=settings.teacher_seeds or 1)
    if settings.teacher_epochs:
        teacher = teacher.changed(epochs=settings.teacher_epochs, patience=None)
    if settings.teacher_rate:
        teacher = teacher.changed(learning_rate=settings.teacher_rate)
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
    fits: dict[Path, Fit] = {}
    for candidate in candidates:
        groups = list(candidate.search(out, first_seed).values())
        groups += [candidate.fits(out, seed, candidate.rates[0]) for seed in candidate.seeds(first_seed)]
        for group in groups:
            for fit in group:
                fits.setdefault(fit.stage.folder, fit)
    return list(fits.values())
