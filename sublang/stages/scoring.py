"""The fine-tuning stages: one for each benchmark, model and seed."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sublang import console
from sublang.artifacts import Stage, read_log, write_log
from sublang.domains.recipe import Finetune
from sublang.eval.benchmark import Benchmark, Splits
from sublang.eval.metrics import Scores
from sublang.eval.results import Contest, Trial
from sublang.models import ModelFiles
from sublang.tracking import Run

if TYPE_CHECKING:
    from sublang.finetune.loop import Prepared

CURVES = {"loss": "finetune/loss", "dev_score": "dev/score"}


@dataclass(frozen=True)
class Protocol:
    """What every model gets alike, and where its outcomes go."""

    settings: Finetune
    first_seed: int
    folder: Path
    parent: Run


def hold_contest(benchmark: Benchmark, splits: Splits, models: Mapping[str, ModelFiles], protocol: Protocol) -> Contest:
    trials: dict[str, list[Trial]] = {}
    for name, model in models.items():
        prepared = cache(partial(_prepare, benchmark, splits, model, protocol.settings))
        trials[name] = []
        for seed in range(protocol.first_seed, protocol.first_seed + protocol.settings.seeds):
            settings = {
                "seed": seed,
                "finetune": protocol.settings.model_dump(exclude={"seeds"}),
                "inputs": {"model": model.fingerprint, "benchmark": benchmark.identity()},
            }
            folder = protocol.folder / name / benchmark.name / f"seed-{seed}"
            stage = Stage(f"{benchmark.name}, {name}, seed {seed}", folder, settings)
            tags = {"stage": "finetune", "model": name, "benchmark": benchmark.name, "seed": seed}
            with protocol.parent.child(
                stage.name, stage.key, tags | {"metric": benchmark.official_metric}, settings
            ) as run:
                trials[name].append(_trial(stage, prepared, benchmark.official_metric, protocol, run))
    return Contest(benchmark, splits.test, trials)


def _prepare(benchmark: Benchmark, splits: Splits, model: ModelFiles, settings: Finetune) -> "Prepared":
    from sublang.finetune.loop import prepare

    return prepare(benchmark, splits, model, settings)


def _trial(stage: Stage, prepared: Callable[[], "Prepared"], metric: str, protocol: Protocol, run: Run) -> Trial:
    def mirror(*rows: dict[str, Any]) -> None:
        if not run.mirrored:
            run.log_curves(rows, CURVES)

    seed = stage.settings["seed"]
    if stage.finished:
        console.note(f"{stage.name}: reused")
    else:
        from sublang.finetune.loop import finetune

        protocol.parent.wake()
        with stage.building() as (folder, summary):
            data = prepared()
            outcome = finetune(data, protocol.settings, seed, stage.name, mirror)
            pairs = zip(data.splits.test, outcome.predictions, strict=True)
            write_log(folder / "predictions.jsonl", ({"id": example.id, "prediction": each} for example, each in pairs))
            write_log(folder / "metrics.jsonl", outcome.log)
            summary.update(test=asdict(outcome.scores), best_epoch=outcome.best_epoch, counts=data.counts)

    summary = stage.summary
    scores = Scores(**summary["test"])
    if not run.mirrored:
        mirror(*read_log(stage.folder / "metrics.jsonl"))
        run.log_numbers({"score": scores.overall[metric], **scores.overall, "label_f1": scores.f1_by_label}, "test")
        run.log_numbers({"best_epoch": summary["best_epoch"], **summary["counts"]}, "finetune")
    return Trial(seed, scores, [row["prediction"] for row in read_log(stage.folder / "predictions.jsonl")])
