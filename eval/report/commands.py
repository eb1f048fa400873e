"""Spells the command that repeats a run with other settings. Every argument is quoted for a shell."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sublang.config.recipe import Evaluation
from sublang.eval.scoring.records import RunResults


def as_typed(folder: Path) -> Path:
    """Shorten a folder within the working directory to its path from there. A leading hyphen would read as a flag."""
    here = Path.cwd()
    inside = folder.is_relative_to(here) and not str(folder.relative_to(here)).startswith("-")
    return folder.relative_to(here) if inside else folder


def again(results: RunResults, folder: Path, changes: Mapping[str, Any]) -> str | None:
    """Returns None for results of `evaluate` or `finetune` that do not hold their arguments."""
    run, folder = results.run, as_typed(folder)
    if run.command in ("run", "sweep"):
        arguments = [str(folder / "recipe.yaml")]
    elif run.arguments:
        arguments, changes = run.arguments, {**_unusual(run.settings), **changes}
    else:
        return None
    assignments = [part for key, value in changes.items() for part in ("--set", f"{key}={json.dumps(value)}")]
    return shlex.join(["sublang", run.command, *arguments, "--out", str(folder), *assignments])


def setting(results: RunResults, benchmark: str, key: str) -> Any:
    """The value of a fine-tuning key for one benchmark."""
    given = results.run.settings.get("finetune", {})
    return given.get("by_benchmark", {}).get(benchmark, {}).get(key, given.get(key))


def for_benchmark(results: RunResults, benchmark: str, key: str, value: Any) -> dict[str, Any]:
    """The change that sets a fine-tuning key for one benchmark, and leaves the others' fine-tunes as they are."""
    own = results.run.settings.get("finetune", {}).get("by_benchmark", {})
    if len(results.benchmarks) == 1 and not own:
        return {f"finetune.{key}": value}
    return {"finetune.by_benchmark": own | {benchmark: own.get(benchmark, {}) | {key: value}}}


def _unusual(settings: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for section, usual in Evaluation.model_validate({}).model_dump().items():
        given = settings.get(section, usual)
        if isinstance(usual, dict):
            found |= {f"{section}.{key}": own for key, own in given.items() if key in usual and own != usual[key]}
        elif given != usual:
            found[section] = given
    return found
