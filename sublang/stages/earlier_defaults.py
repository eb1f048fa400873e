"""Keeps a run folder on the defaults that it began with, so that an upgrade neither repeats nor mixes its work."""

from pathlib import Path
from typing import TypeVar

from sublang.config.recipe import Evaluation, Recipe
from sublang.eval.data.benchmark import Benchmark
from sublang.storage.run_folder import began_in_first_release

SettingsT = TypeVar("SettingsT", Recipe, Evaluation)


def settings_for(out: Path, settings: SettingsT) -> SettingsT:
    if not began_in_first_release(out):
        return settings
    if isinstance(settings, Recipe):
        return settings.as_first_released()
    return settings.model_copy(update={"finetune": settings.finetune.as_first_released()})


def benchmark_for(out: Path, benchmark: Benchmark) -> Benchmark:
    """Other splits would put test text into a corpus that was cleared of the earlier test set."""
    return benchmark.as_first_released() if began_in_first_release(out) else benchmark
