"""Times the model that each of study.py's `sublang` units kept against BERT-base under transformers' pipeline.

Pin it to one core, as the units were. It prints no score.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import transformers

import sublang
from experiments.alternatives.study import SECONDS, SEEDS, TASKS, run_folder
from experiments.speed.turns import Turn, alternate, hardware
from sublang.encoder.device import DTYPES, pick_device, pick_precision
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits, sample
from sublang.eval.scoring.records import RunResults
from sublang.storage.artifacts import read_log, write_log

SPEEDS = Path(__file__).with_name("speed.jsonl")
BERT = "google-bert/bert-base-uncased"
TEXTS = 64  # in a turn
BATCH = 8  # so that a sorted batch of so few texts holds little padding
ROUNDS = 3
TARGET = 4


def run_sublang(run: Path, texts: Sequence[str], turn: Turn) -> None:
    _repeat(sublang.Predictor(run).predict, texts, turn)


def run_pipeline(name: str, kind: str, texts: Sequence[str], turn: Turn) -> None:
    """Its head has the one label O, so it spends no time on entities."""
    device = pick_device()
    config = transformers.AutoConfig.from_pretrained(name, id2label={0: "O"})
    load = partial(
        transformers.pipeline,
        model=name,
        config=config,
        device=device,
        dtype=DTYPES[pick_precision("auto", device, "precision")],
        batch_size=BATCH,
    )
    if kind == "ner":
        pipeline = load("token-classification", aggregation_strategy="simple")
    else:
        pipeline = load("text-classification", truncation=True)
    _repeat(pipeline, sorted(texts, key=len), turn)


def _repeat(predict: Callable[[Sequence[str]], object], texts: Sequence[str], turn: Turn) -> None:
    while True:
        predict(texts)
        turn(len(texts))


def measure(task: Path, run: Path) -> dict[str, Any]:
    benchmark = load_benchmark(str(task))
    texts = [example.texts[0] for example in sample(read_splits(benchmark).test, TEXTS)]
    sides = {
        "sublang": partial(run_sublang, run, texts),
        "pipeline": partial(run_pipeline, BERT, benchmark.kind, texts),
    }
    ours, theirs = (timed.rates for timed in alternate(sides, ROUNDS).values())
    (choice,) = RunResults.read(run).best.values()
    return {
        "model": choice.model,
        "texts_per_second": round(median(ours), 1),
        "times_as_fast": round(median(mine / peer for mine, peer in zip(ours, theirs, strict=True)), 2),
        "hardware": hardware(),
    }


def report(rows: Sequence[dict[str, Any]]) -> None:
    print("| task | seed | kept | times as fast as the pipeline |")
    print("| --- | --- | --- | --- |")
    for row in rows:
        print(f"| `{row['benchmark']}` | {row['seed']} | {row['model']} | {row['times_as_fast']:.1f} |")
    print(f"\n{sum(row['times_as_fast'] >= TARGET for row in rows)} of {len(rows)} are {TARGET} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that of study.py")
    folder = parser.parse_args().folder.resolve()
    rows = read_log(SPEEDS) if SPEEDS.exists() else []
    timed = {(row["benchmark"], row["seed"]) for row in rows}
    for name, seed in product(TASKS, SEEDS):
        if (name, seed) not in timed and (folder / f"{name}-sublang-{seed}.jsonl").exists():
            task = TASKS[name].write(folder)
            rows.append({"benchmark": name, "seed": seed} | measure(task, run_folder(task, SECONDS, seed)))
            write_log(SPEEDS, rows)
    report(rows)


if __name__ == "__main__":
    main()
