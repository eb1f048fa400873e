"""Cuts six benchmarks down to 500 labels, for the trials of docs/measurements/few-labels.md. No test set is used.

Each gets a folder with two benchmark files that differ only in what they score. `search.yaml` scores dev examples, on
which settings are compared. `final.yaml` scores training examples that are in no other file.
"""

import argparse
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits, sample

BENCHMARKS = ("ncbi_disease", "bc5cdr", "scierc_ner", "chemprot", "scicite", "unfair_tos")
LABELS, DEV, SEARCH, FINAL = 500, 200, 1000, 1500  # examples; the last three at most


def last_documents(examples: Sequence[Any], size: int) -> tuple[list[Any], list[Any]]:
    """Splits off whole documents from the end, until they hold `size` examples."""
    aside = {each.document for each in examples[-size:]}
    return [each for each in examples if each.document not in aside], [
        each for each in examples if each.document in aside
    ]


def write(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def cut(name: str, folder: Path) -> dict[str, int]:
    splits = read_splits(benchmark := load_benchmark(name))
    rest, final = last_documents(splits.train, len(splits.train) // 4)
    dev, search = last_documents(splits.dev, len(splits.dev) - min(DEV, len(splits.dev) // 2))
    parts = {
        "train": sample(rest, LABELS),
        "dev": dev or sample(search, DEV),
        "search": search,
        "final": sample(final, FINAL),
    }
    chosen = {each.id for each in parts["dev"]}
    parts["search"] = sample([each for each in search if each.id not in chosen], SEARCH)
    folder.mkdir(parents=True, exist_ok=True)
    for split, examples in parts.items():
        write(folder / f"{split}.jsonl", (each.record() | {"group": each.document} for each in examples))
    labelled = {each.id for each in parts["train"]}
    unlabelled = [{"id": each.id, "text": each.texts[0]} for each in rest if each.id not in labelled]
    write(folder / "unlabelled.jsonl", unlabelled)
    about = {"name": name, "kind": benchmark.kind, "metric": benchmark.official_metric, "unseen_labels": "score"}
    if benchmark.kind == "classify":
        about |= {"multilabel": splits.scoring.multilabel, "positive": benchmark.positive}
    for scored in ("search", "final"):
        files = {"train": "train.jsonl", "dev": "dev.jsonl", "test": f"{scored}.jsonl"}
        (folder / f"{scored}.yaml").write_text(yaml.safe_dump(about | files))
    return {split: len(examples) for split, examples in parts.items()} | {"unlabelled": len(unlabelled)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for each in BENCHMARKS:
        print(each, cut(each, out / each))
