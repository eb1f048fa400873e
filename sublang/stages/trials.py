"""One model's fine-tunes on one benchmark: a learning-rate search on dev, and then each seed on each fold."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from sublang.config.recipe import Finetune
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.folds import cross_validated
from sublang.eval.data.splits import Splits
from sublang.eval.scoring.metrics import score
from sublang.eval.scoring.outcomes import ModelResult, Trial
from sublang.runtime import console
from sublang.stages.code_versions import versioned_stage
from sublang.stages.dashboard import datasets_of, log_fine_tune
from sublang.stages.finetuning import Finetunes, Lesson
from sublang.stages.workload import Numbering
from sublang.storage.artifacts import STAMP, Stage, read_log, remove_folder, write_log
from sublang.storage.models import ModelFiles
from sublang.storage.run_folder import versions_in
from sublang.storage.tracking import Run, safe_name
from sublang.storage.tracking.lineage import Dataset
from sublang.storage.versions import Versions

CURVES = {"loss": "finetune/loss", "dev_score": "dev/score"}


@dataclass(frozen=True)
class ScoringSetup:
    """The settings that every model is fine-tuned with, and where the results go."""

    settings: Finetune
    first_seed: int
    out: Path
    parent: Run
    ranks: int = 1
    single: bool = False  # as in `sublang finetune`: one benchmark, whose model is kept in model/
    keeps_best: bool = False  # in best/
    corpus: Stage | None = None  # the unlabelled text, unless the settings name other
    corpus_files: Sequence[Path] = ()
    redact: Sequence[str] = ()  # what is redacted from that text, and so from any other that a student reads
    tag_domains: bool = False  # tag each run with its benchmark's domain, when the parent run has no domain
    numbering: Numbering = field(default_factory=Numbering)


@dataclass(frozen=True)
class BenchmarkSetup:
    """A benchmark with its own settings, and the workers that train on it."""

    benchmark: Benchmark
    splits: Splits  # whole
    shared: ScoringSetup
    pool: Callable[[], Executor | None]

    @cached_property
    def settings(self) -> Finetune:
        return self.shared.settings.of_benchmark(self.benchmark.name)

    @cached_property
    def used(self) -> Splits:
        return used_splits(self.benchmark.name, self.splits, self.settings)

    @cached_property
    def datasets(self) -> list[list[Dataset]]:
        """Each fold's splits, as MLflow lists them."""
        return [datasets_of(self.benchmark, part) for part in self.used.parts]

    def in_worker(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Run `work` on a device: in a worker if there are any, so that this process takes no memory from theirs."""
        pool = self.pool()
        return pool.submit(work, *arguments).result() if pool else work(*arguments)

    @cached_property
    def identity(self) -> dict[str, Any]:
        folds = {"folds": "with one dev set"} if self.settings.folds else {}
        return self.benchmark.identity() | self.splits.revision | folds


def used_splits(name: str, splits: Splits, settings: Finetune) -> Splits:
    """Sample the splits, or cut them into folds, as the settings say."""
    if settings.folds:
        return cross_validated(name, splits, settings.folds, settings.train_size, settings.dev_size)
    return splits.sampled(settings.train_size, settings.dev_size, settings.test_size, settings.dev_only)


@dataclass
class Trials:
    """Each fine-tune is kept under its key, so that none is ever repeated. A seed has a stage for each fold."""

    on: BenchmarkSetup
    name: str
    model: ModelFiles
    settings: Finetune
    lessons: Sequence[Lesson] = ()  # a student's, one for each fold
    taught_by: Sequence[str] = ()
    purpose: str = "finetune"  # the `stage` tag in MLflow
    runs: dict[Path, Run] = field(default_factory=dict)  # in MLflow, by the stage's folder
    versions: list[Versions] = field(default_factory=list)  # that made each finished fine-tune
    _submitted: dict[Path, Future[None]] = field(default_factory=dict)  # to the pool, by the stage's folder
    _searched: dict[float, float] = field(default_factory=dict)  # each rate's dev score
    _done: set[Path] = field(default_factory=set)

    @property
    def folder(self) -> Path:
        return self.on.shared.out / "finetune" / safe_name(self.name) / self.on.benchmark.name

    @cached_property
    def finetunes(self) -> list[Finetunes]:
        """One for each fold."""
        on, shared = self.on, self.on.shared
        saves = shared.single or (shared.keeps_best and on.settings.keep_best) or bool(on.settings.self_training)
        saves = saves and self.purpose == "finetune"
        return [
            Finetunes(
                on.benchmark.name, part, self.model, self.settings, saves, self.lessons[at] if self.lessons else None
            )
            for at, part in enumerate(on.used.folds or [on.splits])
        ]

    @property
    def seeds(self) -> range:
        return range(self.on.shared.first_seed, self.on.shared.first_seed + self.settings.seeds)

    @property
    def rate(self) -> float:
        return max(self._searched, key=self._searched.__getitem__, default=self._rates[0])

    def stages(self, seed: int) -> list[Stage]:
        return self._stages(seed, self.rate, f"seed {seed}")

    def dev_score(self, seed: int) -> float:
        return fmean(stage.summary["dev_score"] for stage in self.stages(seed))

    def begin(self) -> None:
        """Submit the fine-tunes that depend on no other: the search, or the seeds if there is no search."""
        if len(self._rates) > 1:
            self._submit([stage for rate in self._rates for stage in self._search(rate)])
        else:
            self._submit([stage for seed in self.seeds for stage in self.stages(seed)])

    def train(self, seeds: Sequence[int] = ()) -> None:
        """Finish the search and the seeds, by default those of the settings."""
        for rate in self._rates if len(self._rates) > 1 and not self._searched else ():
            for stage in self._search(rate):
                with self._tracked(stage, "search") as run:
                    self._ensure(stage, run)
            self._searched[rate] = fmean(stage.summary["dev_score"] for stage in self._search(rate))
        self._submit([stage for seed in seeds or self.seeds for stage in self.stages(seed)])
        for seed in seeds or self.seeds:
            for stage in self.stages(seed):
                if stage.folder not in self._done:
                    self._finish(stage)
            if seed in self.seeds:
                self._show(seed)
        for each in self.finetunes:
            each.release()

    def need_model(self, stage: Stage) -> None:
        """Make sure that a finished stage has its weights. Those of the fine-tunes that lost are not kept."""
        if not (stage.folder / "model").is_dir():
            console.note(f"{stage.name}: running again, because its weights were not kept")
            remove_folder(self._shown(stage.settings["seed"]).folder)
            (stage.folder / STAMP).unlink()
            self._submit([stage])
            self._finish(stage)
            self._show(stage.settings["seed"])

    def drop_models(self) -> None:
        for trial in self.folder.glob("trials/[!.]*"):
            remove_folder(trial / "model")

    def result(self) -> ModelResult:
        trials = [self._trial(seed) for seed in self.seeds]
        # A hidden one is what a kill left of a removal.
        found = (re.match(r"\.?(seed-\d+)", path.name) for path in self.folder.iterdir())
        for stale in {each[1] for each in found if each} - {Path(each.folder).name for each in trials}:
            remove_folder(self.folder / stale)
        return ModelResult(trials, self.rate, self._searched, self.taught_by)

    @property
    def _rates(self) -> Sequence[float]:
        return self.settings.rates(self.model.width, self.on.benchmark.kind)

    def _search(self, rate: float) -> list[Stage]:
        return self._stages(self.on.shared.first_seed, rate, f"rate {rate:g}")

    def _stages(self, seed: int, rate: float, title: str) -> list[Stage]:
        stages, on = [], self.on
        for fold in range(len(on.used.parts)):
            settings = {
                "seed": seed,
                "fold": fold if on.used.folds else None,
                "finetune": self.settings.for_one_fine_tune() | {"learning_rate": rate},
                "keep": on.shared.single or None,
                "inputs": {"model": self.model.fingerprint, "benchmark": on.identity},
            }
            if self.lessons and (own := self.settings.self_training):
                teachers = [each.key for each in self.lessons[fold].labels]
                settings["student"] = own.model_dump(include={"epochs", "mask_rate", "gold_epochs"}) | {
                    "labels": teachers
                }
            name = f"{on.benchmark.name}, {self.name}, {title}" + f", fold {fold + 1}" * bool(on.used.folds)
            stage = versioned_stage("finetune", name, self.folder, settings)
            stages.append(replace(stage, folder=self.folder / "trials" / stage.key))
        return stages

    def _submit(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            if stage.folder not in self._submitted and not stage.finished and (pool := self.on.pool()):
                place = self.on.shared.numbering.of(stage.folder)
                self._submitted[stage.folder] = pool.submit(self.finetunes[_fold(stage)].build, stage, place)

    def _tracked(self, stage: Stage, step: str) -> AbstractContextManager[Run]:
        benchmark, shared = self.on.benchmark, self.on.shared
        tags = {"stage": step, "model": self.name, "benchmark": benchmark.name, "seed": stage.settings["seed"]}
        tags["metric"] = benchmark.official_metric
        if shared.tag_domains:
            tags["domain"] = benchmark.domain or "custom"
        return shared.parent.child(stage.name, stage.key, tags, {"model": self.name, **stage.settings})

    def _finish(self, stage: Stage) -> None:
        """Finish one fine-tune and score it on test. The rates that lost the search are never scored there."""
        shown, part = self._shown(stage.settings["seed"]), self.on.used.parts[_fold(stage)]
        if shown.stamp() and not stage.finished and not shown.finished:
            console.note(f"{stage.name}: running again, because {shown.changes()}")
        with self._tracked(stage, self.purpose) as run:
            self.runs[stage.folder] = run
            self._ensure(stage, run)
            predictions = [row["prediction"] for row in read_log(stage.folder / "predictions.jsonl")]
            scores = score(part.scoring, part.test, predictions)
            numbers = {"score": scores.overall[part.scoring.metric], **scores.overall, "label_f1": scores.f1_by_label}
            run.log_numbers(numbers, "dev_only" if part.on_dev else "test")
            on_test = None if part.on_dev else scores.overall[part.scoring.metric]
            log_fine_tune(run, self.model, self.on.datasets[_fold(stage)], on_test)
            run.log_named(scores.f1_by_label, "f1_by_label")
        self._done.add(stage.folder)

    def _ensure(self, stage: Stage, run: Run) -> None:
        def mirror(*rows: dict[str, Any]) -> None:
            run.log_curves(rows, CURVES)

        place = self.on.shared.numbering.of(stage.folder)
        if submitted := self._submitted.pop(stage.folder, None):
            submitted.result()
        elif stage.finished:
            console.note(f"{stage.name}: reused")
        else:
            self.finetunes[_fold(stage)].build(stage, place, mirror)
        summary, part = stage.summary, self.on.used.parts[_fold(stage)]
        sizes = {f"{name}_examples": len(each) for name, each in part.by_name.items()}
        sizes["train_examples"] = min(len(part.train), self.settings.train_size or len(part.train))
        mirror(*read_log(stage.folder / "metrics.jsonl"))
        run.log_numbers({"best": summary["dev_score"]}, "dev")
        numbers = {name: summary.get(name) for name in ("best_epoch", "restarts")}
        run.log_numbers({**numbers, **sizes, **summary["counts"]}, "finetune")
        run.log_versions(versions_in(self.on.shared.out, [stage.versions]))
        self.versions.append(stage.versions)

    def _shown(self, seed: int) -> Stage:
        """The copy of a seed's results that has a readable name. Its first fold's key stands for all."""
        return replace(self.stages(seed)[0], folder=self.folder / f"seed-{seed}")

    def _show(self, seed: int) -> None:
        stages, shown = self.stages(seed), self._shown(seed)
        if not shown.finished:
            remove_folder(shown.folder)
            shown.folder.mkdir()
            for name, sources in {"predictions.jsonl": stages, "metrics.jsonl": stages[:1]}.items():
                write_log(shown.folder / name, (row for each in sources for row in read_log(each.folder / name)))
            shown.write_stamp(shown.folder, stages[0].summary, stages[0].versions)

    def _trial(self, seed: int) -> Trial:
        folder, used, summaries = self._shown(seed).folder, self.on.used, [each.summary for each in self.stages(seed)]
        predictions = [row["prediction"] for row in read_log(folder / "predictions.jsonl")]
        return Trial(
            seed,
            score(used.scoring, used.test, predictions),
            predictions,
            read_log(folder / "metrics.jsonl"),
            summaries[0]["best_epoch"],
            summaries[0]["counts"],
            str(folder.relative_to(self.on.shared.out)),
            max(each.get("restarts", 0) for each in summaries),
        )


def _fold(stage: Stage) -> int:
    return stage.settings["fold"] or 0
