"""Runs the units of plan.md that have no record yet, or those that are named. It prints no score.

A unit is TASK/SYSTEM/SEED, as in bc5cdr-200/bert/0.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from experiments.alternatives import peers
from experiments.alternatives.tasks import Task
from experiments.distillation.records import Record, read_records, record, write_records
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.eval.scoring.floors import floor_predictions
from sublang.eval.scoring.records import RunResults
from sublang.runtime import startup
from sublang.storage.artifacts import read_log

KEPT = Path(__file__).with_name("records.jsonl")
SECONDS = 900
SEEDS = (0, 1)
TASKS = {
    task.name: task
    for task in (
        *map(Task, ("bc5cdr", "chemprot", "scierc_ner", "scicite", "e_ner", "unfair_tos")),
        Task("bc5cdr", 1000),
        Task("unfair_tos", 1000),
    )
}
OURS = {"sublang": SECONDS, "sublang-half": SECONDS // 2}
PEERS = {
    "bert": partial(peers.trainer, "google-bert/bert-base-uncased"),
    "roberta": partial(peers.trainer, "FacebookAI/roberta-base"),
    "setfit": peers.setfit,
    "spacy": peers.spacy,
}


def systems_of(task: Task) -> list[str]:
    special = "spacy" if load_benchmark(task.benchmark).kind == "ner" else "setfit"
    return ["floor", special, "bert", "roberta", *OURS]


def all_units() -> list[str]:
    return [f"{name}/{system}/{seed}" for seed in SEEDS for name, task in TASKS.items() for system in systems_of(task)]


def unit_of(found: Record) -> str:
    return f"{found.benchmark}/{found.system}/{found.seed}"


def run_folder(task: Path, seconds: int, seed: int) -> Path:
    return task.with_name(f"sublang-{seconds}-{seed}")


def run_unit(unit: str, folder: Path, corpora: Path, seconds: float = SECONDS) -> Record:
    name, system, seed = unit.split("/")
    path = TASKS[name].write(folder)
    splits = read_splits(load_benchmark(str(path)))
    dev = None
    if system in OURS:
        dev, predictions, taken = _run_sublang(path, corpora, OURS[system], int(seed))
        return record(name, system, int(seed), splits, predictions, dev=round(dev, 2), seconds=round(taken))
    began = time.monotonic()
    if system == "floor":
        floors = floor_predictions(splits)
        predictions = floors.get("TF-IDF") or floors["dictionary"]
        taken = time.monotonic() - began
    else:
        dev, predict = max(PEERS[system](splits, int(seed), began + seconds), key=lambda attempt: attempt[0])
        taken = time.monotonic() - began
        predictions = predict(splits.test)
    return record(name, system, int(seed), splits, predictions, dev=dev and round(dev, 2), seconds=round(taken))


def _run_sublang(task: Path, corpora: Path, seconds: int, seed: int) -> tuple[float, list[Any], float]:
    """A stopped unit is removed by hand, since a resumed run would have had more time."""
    benchmark = load_benchmark(str(task))
    out = run_folder(task, seconds, seed)
    recipe = out.with_suffix(".yaml")
    keys = benchmark.model_dump(include={"dev", "test", "metric", "multilabel", "positive", "unseen_labels"})
    labels = ["--labels", benchmark.train, "--kind", benchmark.kind]
    labels += [f"--set={key}={value}" for key, value in keys.items() if value is not None]
    sublang = [sys.executable, "-m", "sublang"]
    budget = ["--domain", benchmark.domain, "--time", f"{seconds}s"]
    subprocess.run([*sublang, "init", corpora / benchmark.domain, *labels, *budget, "--out", recipe], check=True)
    began = time.monotonic()
    subprocess.run([*sublang, "run", recipe, "--out", out, f"--set=seed={100 * seed}"], check=True, capture_output=True)
    taken = time.monotonic() - began
    results = RunResults.read(out)
    (choice,) = results.best.values()
    (row,) = (row for row in results.results if row.model == choice.model)
    lines = read_log(out / row.predictions[row.seeds.index(choice.seed)])
    return choice.dev_score, [line["prediction"] for line in lines], taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpora", type=Path, help="a folder that holds medical/, scientific/ and legal/")
    parser.add_argument("units", nargs="*", metavar="TASK/SYSTEM/SEED")
    options = parser.parse_args()
    if unknown := [unit for unit in options.units if unit not in all_units()]:
        parser.error(f"{unknown[0]}: no such unit.")
    startup.begin_job()
    folder = options.folder.resolve()
    for unit in options.units or all_units():
        if unit not in map(unit_of, read_records(KEPT, *folder.glob("*.jsonl"))):
            found = run_unit(unit, folder, options.corpora.resolve())
            write_records(folder / f"{unit.replace('/', '-')}.jsonl", [found])
            print(f"{unit}: {found.seconds} s", flush=True)


if __name__ == "__main__":
    main()
