"""Prints the trials' scores as Markdown. Given the folder of trials.py, it first adds its rows to trials.jsonl."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from cut import BENCHMARKS

from sublang.storage.artifacts import read_log, write_log

RECORD = Path(__file__).with_name("trials.jsonl")
CHANGED_SINCE_RELEASE = ("chemprot", "unfair_tos")  # on the others, `plain` is the first release's fine-tune
# The sentences in `search` and in `final`, by which the search for a pretraining recipe weighs their scores.
SENTENCES = {"ncbi_disease": (723, 1356), "scierc_ner": (141, 466)}
Row = dict[str, Any]


def collect(folder: Path) -> None:
    """Seconds are left out, since trials run side by side."""
    rows = [*read_log(RECORD), *(json.loads(path.read_text()) for path in folder.glob("*/*.json"))]
    by_trial = {(row["benchmark"], row["variant"], row["seed"], row.get("precision", "")): row for row in rows}
    write_log(RECORD, (_rounded(by_trial[each]) for each in sorted(by_trial)))


def _rounded(row: Row) -> Row:
    return {key: round(own, 2) if isinstance(own, float) else own for key, own in row.items() if "seconds" not in key}


def table(rows: list[Row], split: str) -> Iterator[list[str]]:
    """A row for each variant, with means and how many trials each has.

    Its gain is the mean over the benchmarks that both it and the release have.
    """
    rows = rows + [
        row | {"variant": "released"}
        for row in rows
        if row["variant"] == "plain" and row["benchmark"] not in CHANGED_SINCE_RELEASE
    ]

    def scores(variant: str, name: str) -> list[float]:
        return [row[split] for row in rows if (row["variant"], row["benchmark"]) == (variant, name)]

    yield (columns := ["", *(f"`{name}`" for name in BENCHMARKS), "mean gain"])
    yield ["---"] * len(columns)
    for variant in sorted({row["variant"] for row in rows}):
        both = [name for name in BENCHMARKS if scores(variant, name) and scores("released", name)]
        gains = [fmean(scores(variant, name)) - fmean(scores("released", name)) for name in both]
        cells = [f"{fmean(own):.1f} ({len(own)})" if (own := scores(variant, name)) else "" for name in BENCHMARKS]
        yield [variant, *cells, f"{fmean(gains):+.1f} on {len(gains)}" if gains and variant != "released" else ""]


def adaptation_table(rows: list[Row], split: str) -> Iterator[list[str]]:
    """A row for each recipe of adapt.py, model and benchmark. Only seeds that the base has in that precision count."""
    rows = [row | {"both": fmean([row["search"], row["final"]], SENTENCES.get(row["benchmark"]))} for row in rows]
    bases = {(row["benchmark"], row["variant"], row["seed"], row.get("precision")): row for row in rows}
    pairs: dict[tuple[str, str], list[tuple[Row, Row]]] = {}
    for (benchmark, variant, *rest), row in bases.items():
        if "@" in variant and (base := bases.get((benchmark, variant.partition("@")[0], *rest))):
            pairs.setdefault((benchmark, variant), []).append((base, row))
    yield (columns := ["benchmark", "variant", "tokens", "held-out loss", "base", "adapted", "gain in each seed"])
    yield ["---"] * len(columns)
    for (benchmark, variant), own in pairs.items():
        run = own[0][1]
        losses = f"{run['heldout_loss_before']:.2f} to {run['heldout_loss_after']:.2f}"
        means = [f"{fmean(row[split] for row in side):.1f}" for side in zip(*own, strict=True)]
        gains = ", ".join(f"{adapted[split] - base[split]:+.1f}" for base, adapted in own)
        yield [f"`{benchmark}`", variant, f"{run['tokens'] / 1e6:.2f}M", losses, *means, gains]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument(
        "--split", choices=("dev", "search", "final"), help="by default `search`, or with --adapted also `final`"
    )
    parser.add_argument("--adapted", action="store_true", help="compare each adapted model with its base")
    options = parser.parse_args()
    if options.folder:
        collect(options.folder)
    rows, split = read_log(RECORD), options.split
    cells = adaptation_table(rows, split or "both") if options.adapted else table(rows, split or "search")
    print(*(f"| {' | '.join(row)} |" for row in cells), sep="\n")
