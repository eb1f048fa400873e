"""What the study keeps of each fine-tune: enough for a paired verdict, and neither text nor labels."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sublang.eval.data.splits import Splits
from sublang.eval.scoring.metrics import from_tally, tally
from sublang.storage.artifacts import read_log, write_log

BLOCKS = 100  # the test documents are dealt into at most this many, which the bootstrap then resamples


@dataclass(frozen=True)
class Record:
    benchmark: str
    system: str
    seed: int
    metric: str
    blocks: list[Any]  # [blocks, labels, 3]: the hits, and the gold and predicted counts
    dev: float | None = None
    kept: bool = False  # whether dev chose this system for best/
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def score(self) -> float:
        return float(from_tally(self.metric, np.sum(self.blocks, 0)))


def record(benchmark: str, system: str, seed: int, splits: Splits, predictions: Sequence[Any], **others: Any) -> Record:
    counts = tally(splits.scoring, splits.test, predictions)
    documents, document_of = np.unique([each.document for each in splits.test], return_inverse=True)
    blocks = np.zeros((min(BLOCKS, len(documents)), *counts.shape[1:]), int)
    np.add.at(blocks, document_of % len(blocks), counts.astype(int))
    return Record(benchmark, system, seed, splits.scoring.metric, blocks.tolist(), **others)


def read_records(*paths: Path) -> list[Record]:
    """Of two records of one fine-tune, the first stands: test is scored once."""
    found: dict[tuple[str, str, int], Record] = {}
    for row in (row for path in paths if path.exists() for row in read_log(path)):
        found.setdefault((row["benchmark"], row["system"], row["seed"]), Record(**row))
    return [found[key] for key in sorted(found)]


def write_records(path: Path, records: Sequence[Record]) -> None:
    write_log(path, map(asdict, records))
