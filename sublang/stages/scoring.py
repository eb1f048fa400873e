"""The fine-tuning stages: for each benchmark and model, a search on dev and then one for each seed."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sublang import console
from sublang.artifacts import STAMP, Stage, read_log, write_log
from sublang.domains.recipe import Finetune
from sublang.eval.benchmark import Benchmark
from sublang.eval.contest import Contest, Entrant, Trial
from sublang.eval.floors import FLOORS_VERSION, floor_scores
from sublang.eval.metrics import score
from sublang.eval.splits import Splits, read_splits, tell_notes
from sublang.models import ModelFiles
from sublang.tracking import Run, safe_name

if TYPE_CHECKING:
    from sublang.finetune.preparation import Prepared

CURVES = {"loss": "finetune/loss", "dev_score": "dev/score"}


@dataclass(frozen=True)
class Protocol:
    """What every model gets alike, and where its outcomes go."""

    settings: Finetune
    first_seed: int
    out: Path
    parent: Run
    keep_models: bool = False
    tags: Mapping[str, str] | None = None


def read_benchmarks(benchmarks: Sequence[Benchmark]) -> list[Splits]:
    """Call it first, so that a bad task file is not found after days of training."""
    found = [read_splits(benchmark) for benchmark in benchmarks]
    for benchmark, splits in zip(benchmarks, found, strict=True):
        tell_notes(benchmark.name, splits)
    return found


def hold_contest(benchmark: Benchmark, splits: Splits, models: Mapping[str, ModelFiles], protocol: Protocol) -> Contest:
    settings = protocol.settings
    used = splits.sampled(settings.train_size, settings.dev_size, settings.test_size, settings.dev_only)
    entrants = {name: _Trials(benchmark, splits, used, name, model, protocol).run() for name, model in models.items()}

    sizes = settings.model_dump(include={"train_size", "dev_only", "dev_size" if settings.dev_only else "test_size"})
    stage = Stage(
        f"{benchmark.name}, floors",
        protocol.out / "floors" / benchmark.name,
        {"version": FLOORS_VERSION, "finetune": sizes, "inputs": {"benchmark": benchmark.identity()}},
    )
    if not stage.finished:
        with stage.building() as (_, summary):
            summary.update(floor_scores(used))
    return Contest(benchmark, used, {name: len(each) for name, each in splits.by_name.items()}, entrants, stage.summary)


@dataclass
class _Trials:
    """One model's fine-tunes on one benchmark. Each is kept under its key, so that none is ever repeated."""

    benchmark: Benchmark
    splits: Splits
    used: Splits  # as sampled
    name: str
    model: ModelFiles
    protocol: Protocol

    @property
    def folder(self) -> Path:
        return self.protocol.out / "finetune" / safe_name(self.name) / self.benchmark.name

    @cached_property
    def prepared(self) -> "Prepared":
        from sublang.finetune.preparation import prepare

        return prepare(self.benchmark.name, self.splits, self.model, self.protocol.settings)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        return {"model": self.model.fingerprint, "benchmark": self.benchmark.identity()}

    def run(self) -> Entrant:
        settings, first = self.protocol.settings, self.protocol.first_seed
        rates, search = settings.rates(self.model.width, self.benchmark.kind), {}
        for rate in rates if len(rates) > 1 else ():
            stage = self._stage(first, rate, f"rate {rate:g}")
            with self._tracked(stage, "search") as run:
                self._ensure(stage, run)
            search[rate] = stage.summary["dev_score"]
        rate = max(search, key=search.__getitem__, default=rates[0])
        trials = [self._trial(seed, rate) for seed in range(first, first + settings.seeds)]
        for stale in set(self.folder.glob("seed-*")) - {self.protocol.out / each.folder for each in trials}:
            shutil.rmtree(stale)
        return Entrant(trials, rate, search)

    def _stage(self, seed: int, rate: float, title: str) -> Stage:
        finetune = self.protocol.settings.model_dump(exclude={"seeds"}) | {"learning_rate": rate}
        settings = {
            "seed": seed,
            "finetune": finetune,
            "keep": self.protocol.keep_models or None,
            "inputs": self.inputs,
        }
        name = f"{self.benchmark.name}, {self.name}, {title}"
        return Stage(name, self.folder / "trials" / Stage(name, self.folder, settings).key, settings)

    def _tracked(self, stage: Stage, step: str) -> Any:
        tags = {"stage": step, "model": self.name, "benchmark": self.benchmark.name, "seed": stage.settings["seed"]}
        tags |= {"metric": self.benchmark.official_metric, **(self.protocol.tags or {})}
        return self.protocol.parent.child(stage.name, stage.key, tags, stage.settings)

    def _trial(self, seed: int, rate: float) -> Trial:
        """Only here is the test set scored: the rates that lost the search never are."""
        stage = self._stage(seed, rate, f"seed {seed}")
        shown = Stage(stage.name, self.folder / f"seed-{seed}", stage.settings)
        if shown.stamp() and not stage.finished:
            console.note(f"{stage.name}: running again, because {shown.changes()}")
        with self._tracked(stage, "finetune") as run:
            self._ensure(stage, run)
            predictions = [row["prediction"] for row in read_log(stage.folder / "predictions.jsonl")]
            scores, scoring = score(self.used.scoring, self.used.test, predictions), self.used.scoring
            numbers = {"score": scores.overall[scoring.metric], **scores.overall, "label_f1": scores.f1_by_label}
            run.log_numbers(numbers, "dev_only" if self.used.on_dev else "test")
        if not shown.finished:
            shutil.rmtree(shown.folder, ignore_errors=True)
            shutil.copytree(stage.folder, shown.folder, ignore=shutil.ignore_patterns("model", STAMP))
            shown.write_stamp(shown.folder, stage.summary)
        log, folder = read_log(stage.folder / "metrics.jsonl"), str(shown.folder.relative_to(self.protocol.out))
        return Trial(seed, scores, predictions, log, stage.summary, folder, stage.folder)

    def _ensure(self, stage: Stage, run: Run) -> None:
        def mirror(*rows: dict[str, Any]) -> None:
            run.log_curves(rows, CURVES)

        if stage.finished:
            console.note(f"{stage.name}: reused")
        else:
            from sublang.finetune.loop import finetune
            from sublang.finetune.saved import save_task_model

            data, rate = self.prepared, stage.settings["finetune"]["learning_rate"]
            outcome = finetune(data, self.protocol.settings, rate, stage.settings["seed"], stage.name, mirror)
            with stage.building() as (folder, summary):
                pairs = zip(self.used.test, outcome.predictions, strict=True)
                write_log(folder / "predictions.jsonl", ({"id": each.id, "prediction": own} for each, own in pairs))
                write_log(folder / "metrics.jsonl", outcome.log)
                if self.protocol.keep_models:
                    save_task_model(outcome.model, outcome.task, self.model, folder / "model")
                best = outcome.log[outcome.best_epoch - 1]["dev_score"]
                summary.update(dev_score=best, best_epoch=outcome.best_epoch, counts=data.counts)
        summary, sizes = stage.summary, {f"{name}_examples": len(each) for name, each in self.used.by_name.items()}
        mirror(*read_log(stage.folder / "metrics.jsonl"))
        run.log_numbers({"best": summary["dev_score"]}, "dev")
        run.log_numbers({"best_epoch": summary["best_epoch"], **sizes, **summary["counts"]}, "finetune")
