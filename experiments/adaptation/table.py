"""Prints the study's scores and verdicts as Markdown. Given run.py's folder, it first keeps that folder's records."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from records import Record, read_records, write_records
from run import BENCHMARKS

from sublang.eval.report.table import mean_and_deviation
from sublang.eval.scoring.significance import Contrast, Difference, contrast, holm, pool, verdict

KEPT = Path(__file__).with_name("records.jsonl")
SYSTEMS = ("floor", "trainer", "base", "control", "adapted", "student", "teacher")
# Each is a system and its baseline. `kept` is whichever of base, adapted and student dev chose.
QUESTIONS = (("adapted", "base"), ("adapted", "control"), ("kept", "trainer"))
# These were not in the plan, so they get no verdict.
UNPLANNED = (("base", "trainer"), ("student", "base"), ("control", "base"))
_SHARE_SEEDS = {"base", "control", "adapted"}


@dataclass(frozen=True)
class Study:
    records: Sequence[Record]

    def of(self, benchmark: str, system: str) -> list[Record]:
        own = [each for each in self.records if each.benchmark == benchmark]
        return [each for each in own if (each.kept if system == "kept" else each.system == system)]

    def learnt(self, benchmark: str) -> bool:
        """Whether some system's mean dev score is above chance, as in a run's overall verdict."""
        means = [fmean(each.dev for each in own) for system in SYSTEMS[1:] if (own := self.of(benchmark, system))]
        return any(max(means) > floor.details["chance"] for floor in self.of(benchmark, "floor"))

    def contrasts(self, system: str, baseline: str) -> dict[str, Contrast]:
        found = {}
        for name in filter(self.learnt, BENCHMARKS):
            before, after = ([np.array(each.blocks) for each in self.of(name, side)] for side in (baseline, system))
            if before and after:
                metric, blocks = self.of(name, system)[0].metric, list(map(str, range(len(before[0]))))
                found[name] = contrast(metric, before, after, blocks, {system, baseline} <= _SHARE_SEEDS)
        return found


def scores_table(study: Study) -> Iterator[list[str]]:
    """The system that dev chose is in bold."""
    yield (columns := ["benchmark", "metric", *SYSTEMS])
    yield ["---"] * len(columns)
    for name in BENCHMARKS:
        cells = [study.of(name, system) for system in SYSTEMS]
        if metric := next((own[0].metric for own in cells if own), None):
            yield [f"`{name}`", metric, *map(_cell, cells)]


def _cell(records: Sequence[Record]) -> str:
    shown = mean_and_deviation([each.score for each in records]) if records else ""
    return f"**{shown}**" if records and records[0].kept else shown


def verdicts_table(study: Study) -> Iterator[list[str]]:
    """Only the means get a verdict, and their p-values are corrected together."""
    found = [study.contrasts(*question) for question in QUESTIONS]
    yield (columns := ["benchmark", *(f"{system} minus {baseline}" for system, baseline in QUESTIONS)])
    yield ["---"] * len(columns)
    for name in filter(study.learnt, BENCHMARKS):
        yield [f"`{name}`", *(_interval(pool([own[name]])) if name in own else "" for own in found)]
    means = [pool(list(own.values())) if own else None for own in found]
    corrected = holm([each.p if each else None for each in means])
    judged = zip(means, corrected, strict=True)
    yield ["mean", *(f"{_interval(each)}, {verdict(each.difference, p)}" if each else "" for each, p in judged)]


def unplanned_table(study: Study) -> Iterator[list[str]]:
    yield (columns := ["compared", "benchmarks", "mean difference"])
    yield ["---"] * len(columns)
    for system, baseline in UNPLANNED:
        if found := list(study.contrasts(system, baseline).values()):
            yield [f"{system} minus {baseline}", str(len(found)), _interval(pool(found))]


def _interval(found: Difference) -> str:
    return f"{found.difference:+.1f}" + ("" if found.low is None else f" ({found.low:+.1f} to {found.high:+.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--records", type=Path, default=KEPT, help="where they are kept; a new file for your own run")
    options = parser.parse_args()
    study = Study(read_records(options.records, *sorted(options.folder.glob("*.jsonl") if options.folder else ())))
    if options.folder:
        write_records(options.records, study.records)
    for table in (scores_table, verdicts_table, unplanned_table):
        print(*(f"| {' | '.join(row)} |" for row in table(study)), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
