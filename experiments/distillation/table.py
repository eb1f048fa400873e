"""Prints the study's scores and verdicts as Markdown. Given study.py's folder, it first keeps that folder's records."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from records import Record, read_records, write_records
from study import DOMAIN_OF, DOMAINS

from sublang.eval.report.table import mean_and_deviation
from sublang.eval.scoring.significance import Contrast, Difference, contrast, holm, pool, verdict

KEPT = Path(__file__).with_name("records.jsonl")
SYSTEMS = ("floor", "base", "controls", "student", "teacher")
BASELINES = ("base", "controls")
LEAST_GAP = 1.0  # points by which the teacher must lead the base, for there to be a gap to close


@dataclass(frozen=True)
class Study:
    records: Sequence[Record]

    def of(self, benchmark: str, system: str) -> list[Record]:
        """`student` is that of the benchmark's domain, and `controls` are those of the other two."""
        domain = DOMAIN_OF[benchmark]
        encoders = {"student": {domain}, "controls": DOMAINS.keys() - {domain}}.get(system, {system})
        return [record for record in self.records if record.benchmark == benchmark and record.system in encoders]

    def mean(self, benchmark: str, system: str) -> float:
        return fmean(record.score for record in self.of(benchmark, system))

    def contrasts(self, baseline: str) -> dict[str, Contrast]:
        """The student against a baseline, by benchmark."""
        found = {}
        for name in DOMAIN_OF:
            before, after = ([np.array(fit.blocks) for fit in self.of(name, side)] for side in (baseline, "student"))
            if before and after:
                blocks = list(map(str, range(len(before[0]))))
                found[name] = contrast(self.of(name, "student")[0].metric, before, after, blocks, False)
        return found

    def gap_closed(self) -> tuple[float, list[str]]:
        """The students' summed gain as a share of the teacher's, and the benchmarks on which there is a gap."""
        names = [name for name in DOMAIN_OF if all(self.of(name, system) for system in ("base", "student", "teacher"))]
        gaps = {name: self.mean(name, "teacher") - self.mean(name, "base") for name in names}
        gaps = {name: gap for name, gap in gaps.items() if gap >= LEAST_GAP}
        gain = sum(self.mean(name, "student") - self.mean(name, "base") for name in gaps)
        return gain / (sum(gaps.values()) or np.nan), list(gaps)


def scores_table(study: Study) -> Iterator[list[str]]:
    yield (columns := ["benchmark", "metric", *SYSTEMS])
    yield ["---"] * len(columns)
    for name in DOMAIN_OF:
        cells = [study.of(name, system) for system in SYSTEMS]
        if metric := next((records[0].metric for records in cells if records), None):
            scores = [mean_and_deviation([fit.score for fit in records]) if records else "" for records in cells]
            yield [f"`{name}`", metric, *scores]


def verdicts_table(study: Study) -> Iterator[list[str]]:
    """Only the means get a verdict, and their p-values are corrected together."""
    found = [study.contrasts(baseline) for baseline in BASELINES]
    yield (columns := ["benchmark", *(f"student minus {baseline}" for baseline in BASELINES)])
    yield ["---"] * len(columns)
    for name in found[0]:
        yield [f"`{name}`", *(_interval(pool([contrasts[name]])) if name in contrasts else "" for contrasts in found)]
    means = [pool(list(contrasts.values())) if contrasts else None for contrasts in found]
    judged = zip(means, holm([mean.p if mean else None for mean in means]), strict=True)
    yield ["mean", *(f"{_interval(mean)}, {verdict(mean.difference, p)}" if mean else "" for mean, p in judged)]


def _interval(found: Difference) -> str:
    return f"{found.difference:+.1f}" + ("" if found.low is None else f" ({found.low:+.1f} to {found.high:+.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--records", type=Path, default=KEPT, help="where they are kept; a new file for your own run")
    parser.add_argument("--quiet", action="store_true", help="only keep the records")
    options = parser.parse_args()
    study = Study(read_records(options.records, *sorted(options.folder.glob("*.jsonl") if options.folder else ())))
    if options.folder:
        write_records(options.records, study.records)
    if not options.quiet:
        for table in (scores_table, verdicts_table):
            print(*(f"| {' | '.join(row)} |" for row in table(study)), sep="\n", end="\n\n")
        share, names = study.gap_closed()
        print(f"The students close {share:.0%} of the gap to the teacher, on {', '.join(names)}.")


if __name__ == "__main__":
    main()
