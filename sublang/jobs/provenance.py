"""Finds out whether a model's corpus may have held a benchmark's test text."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sublang.config.recipe_files import load_recipe
from sublang.errors import SublangError
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.scoring.outcomes import BenchmarkResult
from sublang.eval.scoring.records import RunResults
from sublang.finetune.selection.data import Data
from sublang.finetune.selection.job import Job, select
from sublang.runtime import console
from sublang.stages.keys import guard_digest, guarded_benchmarks
from sublang.storage.artifacts import STAGE_FORMAT, STAMP, digest, read_json
from sublang.storage.models import ModelFiles


def select_and_check(benchmarks: Sequence[Data], models: Mapping[str, ModelFiles], job: Job) -> list[BenchmarkResult]:
    """Run the selection, and mark in each result the models whose corpus was not cleared of its test text."""
    unchecked = {}
    for data in benchmarks:
        unchecked[data.name] = [name for name, model in models.items() if is_unchecked(model, data.benchmark)]
        for name in unchecked[data.name]:
            console.warn(
                f"{data.name}: the corpus of {name} was not decontaminated against it, so its score may be too "
                "high. To check it, add the benchmark to corpus.decontaminate.benchmarks and pretrain again."
            )
    return [replace(result, unchecked=unchecked[result.benchmark.name]) for result in select(benchmarks, models, job)]


def is_unchecked(model: ModelFiles, benchmark: Benchmark) -> bool:
    """Whether the model lies in the run folder that pretrained it, whose corpus may hold the benchmark's test text."""
    run = model.folder.resolve().parent
    if model.folder.resolve().name != "model" or not (run / "corpus" / STAMP).is_file():
        return False
    return digest(benchmark.identity()) not in _checked(run)


def _checked(run: Path) -> set[str]:
    """The digests of the benchmarks that the run's corpus was checked against."""
    built = read_json(run / "corpus" / STAMP, STAGE_FORMAT)["settings"]
    with suppress(SublangError):
        guarded = guarded_benchmarks(load_recipe(str(run / "recipe.yaml")))
        if guard_digest(guarded) == built["inputs.benchmarks"]:
            return {digest(each.identity()) for each in guarded}
    # The benchmarks' files have moved or changed since. The results know what they were.
    with suppress(SublangError):
        if built.get("corpus.decontaminate.enabled"):
            return set(RunResults.read(run).run.fingerprints.get("benchmarks", {}).values())
    return set()
