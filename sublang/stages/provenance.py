"""Finds out whether a model has seen a benchmark's text: in its corpus, or among the labels that it trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sublang.config.recipe import Finetune, load_recipe
from sublang.errors import SublangError
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.splits import Splits
from sublang.eval.scoring.records import RunResults
from sublang.finetune.seen import Seen
from sublang.stages.keys import guard_digest, guarded_benchmarks
from sublang.storage.artifacts import STAGE_FORMAT, STAMP, digest, read_json
from sublang.storage.models import ModelFiles

_TRAINED_ON = "examples_left_out_that_a_model_was_trained_on"


def is_unchecked(model: ModelFiles, benchmark: Benchmark) -> bool:
    """Whether the model lies in the run folder that pretrained it, whose corpus may hold the benchmark's test text."""
    run = model.folder.resolve().parent
    if model.folder.resolve().name != "model" or not (run / "corpus" / STAMP).is_file():
        return False
    return digest(benchmark.identity()) not in _checked(run)


def without_trained_on(name: str, splits: Splits, models: Sequence[ModelFiles], settings: Finetune) -> Splits:
    """Leave out of scoring, for all the models alike, the examples that any of them was trained on."""
    scored = ["train", "dev", "test"] if settings.folds else ["dev"] if settings.dev_only else ["test"]
    for model in models:
        seen = Seen.by(model.folder)
        kept: dict[str, Any] = {
            split: [each for each in splits.by_name[split] if not seen.holds(each.texts)] for split in scored
        }
        if not any(kept.values()):
            raise SublangError(
                f"{name}: {model.name} was trained on every example that would be scored. Score it on other examples, "
                "or give the encoder that it started from."
            )
        if count := sum(len(splits.by_name[split]) - len(kept[split]) for split in scored):
            notes = splits.notes | {_TRAINED_ON: splits.notes.get(_TRAINED_ON, 0) + count}
            revision = splits.revision | {"scored": digest([[each.id for each in own] for own in kept.values()])}
            splits = replace(splits, **kept, notes=notes, revision=revision)
    return splits


def _checked(run: Path) -> set[str]:
    """The digests of the benchmarks that the run's corpus was checked against."""
    built = read_json(run / "corpus" / STAMP, STAGE_FORMAT)["settings"]
    with suppress(SublangError):
        guarded = guarded_benchmarks(load_recipe(str(run / "recipe.yaml")), run)
        if guard_digest(guarded) == built["inputs.benchmarks"]:
            return {digest(each.identity()) for each in guarded}
    # The benchmarks' files have moved or changed since. The results know what they were.
    with suppress(SublangError):
        if built.get("corpus.decontaminate.enabled"):
            return set(RunResults.read(run).run.fingerprints.get("benchmarks", {}).values())
    return set()
