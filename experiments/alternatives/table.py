"""Keeps the records of study.py's folder. Once every unit has one, it prints plan.md's tables and draws them."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from experiments.alternatives.study import KEPT, OURS, PEERS, SECONDS, SEEDS, TASKS, all_units, systems_of, unit_of
from experiments.distillation.forest import draw
from experiments.distillation.records import Record, read_records, write_records
from sublang.eval.scoring.significance import Contrast, contrast, holm, pool, verdict

PICTURE = Path("docs/pictures/alternatives.png")
LEEWAY = 0.15  # of a system's time, either way
PANELS = {
    "sublang": "sublang, against each task's best peer",
    "sublang-half": "The same, in half of the peer's time",
}


@dataclass(frozen=True)
class Comparison:
    records: Sequence[Record]

    def of(self, task: str, system: str) -> list[Record]:
        return [record for record in self.records if (record.benchmark, record.system) == (task, system)]

    def means(self, task: str) -> dict[str, float]:
        return {system: fmean(record.score for record in self.of(task, system)) for system in systems_of(TASKS[task])}

    def contrasts(self, system: str) -> dict[str, Contrast]:
        return {task: self._against_best_peer(task, system) for task in TASKS}

    def _against_best_peer(self, task: str, system: str) -> Contrast:
        if len({(record.seed, record.precision) for record in self.records if record.benchmark == task}) > len(SEEDS):
            raise SystemExit(f"{task}: a seed's systems ran in different precisions, so their times do not compare.")
        means = self.means(task)
        best_peer = max((name for name in means if name not in OURS), key=means.__getitem__)
        peer, ours = ([np.array(record.blocks) for record in self.of(task, side)] for side in (best_peer, system))
        blocks = list(map(str, range(len(peer[0]))))
        return contrast(self.of(task, system)[0].metric, peer, ours, blocks, False)

    def tables(self) -> Iterator[str]:
        contrasts = {system: list(self.contrasts(system).values()) for system in OURS}
        yield "| task | floor | spaCy or SetFit | BERT | RoBERTa | sublang | in half the time |"
        yield "| --- | --- | --- | --- | --- | --- | --- |"
        for task in TASKS:
            yield f"| `{task}` | {' | '.join(f'{mean:.1f}' for mean in self.means(task).values())} |"

        pooled = {system: pool(found) for system, found in contrasts.items()}
        for (system, mean), p in zip(pooled.items(), holm([mean.p for mean in pooled.values()]), strict=True):
            worst = min(pool([found]).difference for found in contrasts[system])
            yield (
                f"\n`{system}` minus the best peer: {mean.difference:+.1f} ({mean.low:+.1f} to {mean.high:+.1f}), "
                f"{verdict(mean.difference, p)}. On its worst task, {worst:+.1f}."
            )

    def times(self) -> Iterator[str]:
        """What each system took of its time. The floor has no search to spend it on."""
        yield "| system | least share of its time | mean | most | within 15% |"
        yield "| --- | --- | --- | --- | --- |"
        for system in (*PEERS, *OURS):
            limit = OURS.get(system, SECONDS)
            shares = [record.seconds / limit for record in self.records if record.system == system and record.seconds]
            on_time = sum(abs(share - 1) <= LEEWAY for share in shares)
            spread = " | ".join(f"{share:.0%}" for share in (min(shares), fmean(shares), max(shares)))
            yield f"| `{system}` | {spread} | {on_time} of {len(shares)} |"

    def draw(self, picture: Path) -> None:
        draw({title: self.contrasts(system) for system, title in PANELS.items()}, picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    records = read_records(KEPT, *sorted(folder.glob("*.jsonl") if folder else ()))
    write_records(KEPT, records)
    done = set(map(unit_of, records))
    if left := [unit for unit in all_units() if unit not in done]:
        print(f"{len(left)} of {len(all_units())} units are left: {' '.join(left)}")
    else:
        comparison = Comparison(records)
        print(*comparison.tables(), "", *comparison.times(), sep="\n")
        comparison.draw(PICTURE)


if __name__ == "__main__":
    main()
