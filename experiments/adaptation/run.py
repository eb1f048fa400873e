"""Runs the study of docs/measurements/results.md, or some of its units. The same command again resumes.

A unit is BENCHMARK/trainer, BENCHMARK/sublang or BENCHMARK/control. Each leaves its records in the folder.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from records import Record, read_records, record, write_records

from sublang.config.recipe import Recipe, load_recipe
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import Splits, read_splits
from sublang.eval.scoring.floors import floor_predictions, floor_scores
from sublang.eval.scoring.outcomes import STUDENT_SUFFIX
from sublang.eval.scoring.records import RunResults, ScoreRow
from sublang.finetune.selection.data import Data
from sublang.storage.artifacts import STAMP, read_log
from sublang.storage.models import find_model

RECIPE = Path(__file__).with_name("recipe.yaml")
BENCHMARKS = ("bc5cdr", "chemprot", "scierc_ner", "scicite", "e_ner", "unfair_tos", "openbookqa")
# A benchmark's control is the model that was adapted to this benchmark of another domain.
CONTROLS = {"bc5cdr": "e_ner", "scierc_ner": "e_ner", "e_ner": "bc5cdr"}
UNITS = [f"{name}/{part}" for name in BENCHMARKS for part in ("sublang", "trainer")]
UNITS += [f"{name}/control" for name in CONTROLS]


@dataclass(frozen=True)
class Unit:
    benchmark: str
    folder: Path
    changes: Sequence[str]

    @property
    def out(self) -> Path:
        return self.folder / self.benchmark

    @property
    def assignments(self) -> list[str]:
        own = {"benchmarks": [self.benchmark], "corpus.sources": [{"benchmark": self.benchmark}]}
        return [*(f"{key}={json.dumps(value)}" for key, value in own.items()), *self.changes]

    @property
    def recipe(self) -> Recipe:
        return load_recipe(str(RECIPE), self.assignments)

    @property
    def splits(self) -> Splits:
        return Data.of(benchmark := load_benchmark(self.benchmark), read_splits(benchmark), self.recipe.finetune).used

    def run_recipe(self, *options: str) -> None:
        sublang("run", RECIPE, "--out", self.out, *(f"--set={each}" for each in self.assignments), *options)


def sublang(*arguments: str | Path) -> None:
    """Its table of test scores is not shown, so that no unit's result can sway what is run next."""
    subprocess.run([sys.executable, "-m", "sublang", *arguments], check=True, stdout=subprocess.DEVNULL)


def sublang_records(unit: Unit) -> Iterator[Record]:
    """The floor, and all that one `sublang run` trains."""
    unit.run_recipe()
    results, splits = RunResults.read(unit.out), unit.splits
    predictions = floor_predictions(splits)
    scores = floor_scores(splits, predictions)
    best = max(scores, key=scores.__getitem__)
    details = {"floor": best, "chance": results.benchmarks[unit.benchmark].chance}
    yield record(unit.benchmark, "floor", 0, splits, predictions[best], details=details)
    for row in results.results:
        system = "student" if row.model.endswith(STUDENT_SUFFIX) else row.model
        system = system if system in ("base", "adapted", "student") else "teacher"
        kept = row.model == results.best[unit.benchmark].model
        yield from _records_of(unit, splits, row, system, unit.out, kept=kept)


def control_records(unit: Unit) -> Iterator[Record]:
    other = replace(unit, benchmark=CONTROLS[unit.benchmark])
    if not (other.out / "model" / STAMP).exists():
        other.run_recipe("--until", "pretrain")
    settings = unit.recipe.finetune.model_dump(exclude_unset=True, exclude={"self_training"})
    out = unit.out.with_name(f"{unit.benchmark}-control")
    options = ["--benchmark", unit.benchmark, "--out", out, f"--set=finetune={json.dumps(settings)}"]
    sublang("evaluate", other.out / "model", *options)
    yield from _records_of(unit, unit.splits, RunResults.read(out).results[0], "control", out)


def trainer_records(unit: Unit) -> Iterator[Record]:
    from trainer import Protocol, tuned_fits

    recipe, splits = unit.recipe, unit.splits
    seeds = range(recipe.seed, recipe.seed + recipe.finetune.seeds)
    protocol = Protocol(epochs=recipe.finetune.epochs or Protocol.epochs)
    for seed, fit in zip(seeds, tuned_fits(splits, find_model(recipe.model), seeds, protocol), strict=True):
        details = {"rate": fit.rate, "epoch": fit.epoch}
        yield record(unit.benchmark, "trainer", seed, splits, fit.predictions, dev=round(fit.dev, 2), details=details)


def _records_of(unit: Unit, splits: Splits, row: ScoreRow, system: str, out: Path, **others: Any) -> Iterator[Record]:
    for seed, path, dev, epoch in zip(row.seeds, row.predictions, row.dev_scores, row.best_epochs, strict=True):
        predictions = [each["prediction"] for each in read_log(out / path)]
        details = {"rate": row.learning_rate, "epoch": epoch} | ({"model": row.model} if system == "student" else {})
        yield record(
            unit.benchmark, system, seed, splits, predictions, dev=round(max(dev), 2), details=details, **others
        )


PARTS = {"sublang": sublang_records, "trainer": trainer_records, "control": control_records}


def finished_units(records: Sequence[Record]) -> set[str]:
    """A unit's records are written together, so any one of them shows that it is finished."""
    return {f"{each.benchmark}/{each.system if each.system in PARTS else 'sublang'}" for each in records}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("units", nargs="*", default=UNITS, metavar="BENCHMARK/PART", help="by default, all")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change the recipe")
    parser.add_argument("--skip", type=Path, metavar="RECORDS", help="leave out the units that this file holds")
    options = parser.parse_args()
    if unknown := [each for each in options.units if each not in UNITS]:
        parser.error(f"{unknown[0]}: no such unit. Give any of {', '.join(UNITS)}.")
    if options.skip and not options.skip.is_file():
        parser.error(f"{options.skip}: no such file. Give the records that table.py wrote.")
    options.folder.mkdir(parents=True, exist_ok=True)
    finished = finished_units(read_records(options.skip)) if options.skip else set()
    for benchmark, part in (each.split("/") for each in options.units if each not in finished):
        if not (path := options.folder / f"{benchmark}-{part}.jsonl").exists():
            write_records(path, list(PARTS[part](Unit(benchmark, options.folder.resolve(), options.set))))


if __name__ == "__main__":
    main()
