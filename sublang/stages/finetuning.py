"""Builds the folder of one fine-tune, in this process or in a worker's."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sublang.config.recipe import Finetune
from sublang.eval.data.splits import Splits
from sublang.eval.scoring.cutoff_curves import cutoff_curves
from sublang.finetune.predictions import Input
from sublang.runtime import console
from sublang.storage.artifacts import Stage, read_log, write_log
from sublang.storage.models import ModelFiles, find_model

if TYPE_CHECKING:
    from sublang.finetune.training.loop import Outcome
    from sublang.finetune.training.phases import Phase
    from sublang.finetune.training.preparation import Prepared

PASSAGES, SOFT_LABELS, CUTOFF_CURVES = "passages.jsonl", "labels.npz", "cutoffs.jsonl"


@dataclass(frozen=True)
class Lesson:
    """What a student learns from: the stage of the passages, and that of each teacher's labels for them."""

    passages: Stage
    labels: Sequence[Stage]


@dataclass(frozen=True)
class Finetunes:
    """The data and settings that one model's fine-tunes on one benchmark, or on one fold of it, share."""

    benchmark: str
    splits: Splits
    model: ModelFiles
    settings: Finetune
    saves_model: bool = False
    lesson: Lesson | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # a worker encodes for itself

    @cached_property
    def prepared(self) -> "Prepared":
        from sublang.finetune.training.preparation import prepare

        return prepare(self.benchmark, self.splits, self.model, self.settings)

    def release(self) -> None:
        """Free the encoded examples."""
        vars(self).pop("prepared", None)

    def build(self, stage: Stage, place: str = "", mirror: Callable[[dict[str, Any]], None] = lambda _: None) -> None:
        """Fine-tune and fill the stage's folder. Its progress shows `place`, and `mirror` gets each epoch's row."""
        from sublang.finetune.saved import save_task_model
        from sublang.finetune.training.loop import finetune

        data, rate = self.prepared, stage.settings["finetune"]["learning_rate"]
        phases = self._phases(data, self.settings)
        outcome = finetune(data, self.settings, rate, stage.settings["seed"], stage.name, mirror, phases, place)
        with stage.building() as (folder, summary):
            write_log(folder / "predictions.jsonl", _predicted(data.splits.test, outcome))
            write_log(folder / "metrics.jsonl", outcome.log)
            if curves := cutoff_curves(data.splits.dev, outcome.dev_probabilities):
                write_log(folder / CUTOFF_CURVES, ({"label": name, **own.to_dict()} for name, own in curves.items()))
            if self.saves_model:
                save_task_model(outcome.model, outcome.task, self.model, folder / "model")
            best = outcome.log[outcome.best_epoch - 1]["dev_score"]
            summary.update(dev_score=best, best_epoch=outcome.best_epoch, counts=data.counts, restarts=outcome.restarts)
            summary.update(calibration=asdict(outcome.calibration), decoding=outcome.task.decoding())

    def refit(self, chosen: Stage, title: str, folder: Path) -> int:
        """Repeat a fine-tune on the examples of every split, and save it. Returns how many it was trained on.

        No dev set is left, so the epoch, the calibration and the cut-offs are those that were fitted before.
        """
        from sublang.finetune.saved import save_task_model
        from sublang.finetune.training.calibration import Calibration
        from sublang.finetune.training.loop import refit

        before, summary, splits = self.prepared, chosen.summary, self.prepared.splits
        examples = [*splits.train, *splits.dev, *splits.test]
        data = replace(
            before, train=[each for each in before.task.encode(examples, Counter()) if each.targets is not None]
        )
        if left_out := len(examples) - (used := len({item.example for item in data.train})):
            console.warn(f"{title}: {left_out:,} examples have a label or an answer that cannot be trained on.")
        settings = self.settings.model_copy(update={"epochs": self._phases(before, self.settings)[0].epochs})
        rate = chosen.settings["finetune"]["learning_rate"] / 2 ** summary.get("restarts", 0)
        phases, seed = self._phases(data, settings), chosen.settings["seed"]
        training = refit(data, settings, phases, rate, seed, title, summary["best_epoch"])
        if training.output_layer is not None:
            Calibration(**summary["calibration"]).fold_into(training.output_layer)
        training.task.restore(summary["decoding"])
        save_task_model(training.model, training.task, self.model, folder)
        return used

    def _phases(self, data: "Prepared", settings: Finetune) -> list["Phase"]:
        from sublang.finetune.training.phases import plain_phases
        from sublang.finetune.training.self_training import load_soft_labels, student_phases

        if not (self.lesson and settings.self_training):
            return plain_phases(data, settings)
        teachers = [load_soft_labels(each.folder / SOFT_LABELS) for each in self.lesson.labels]
        return student_phases(data, settings, settings.self_training, read_passages(self.lesson.passages), teachers)


def build_labels(stage: Stage, teacher: Stage, passages: Stage, precision: str) -> None:
    """Fill a stage with the soft labels that one fine-tuned teacher gives the passages."""
    from sublang.finetune.saved import load_task, open_model
    from sublang.finetune.training.self_training import save_soft_labels, soft_labels

    files = find_model(str(teacher.folder / "model"))
    model = open_model(files, load_task(files), precision)
    labels = soft_labels(model.task, model.runner, read_passages(passages), stage.name)
    with stage.building() as (folder, _):
        save_soft_labels(labels, folder / SOFT_LABELS)


def read_passages(stage: Stage) -> list[Input]:
    return [Input(**row) for row in read_log(stage.folder / PASSAGES)]


def _predicted(examples: Sequence[Any], outcome: "Outcome") -> Iterator[dict[str, Any]]:
    for example, prediction, probabilities in zip(examples, outcome.predictions, outcome.probabilities, strict=True):
        row = {"id": example.id, "prediction": prediction}
        yield row if probabilities is None else row | {"probabilities": probabilities}
