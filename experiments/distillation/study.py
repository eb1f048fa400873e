"""Runs the study of plan.md, or some of its units. The same command again resumes, and prints no score.

A unit is BENCHMARK/ENCODER, where ENCODER is `base`, `teacher`, or the domain on whose text the student was distilled.
A domain's name alone only distils its student.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock
from records import Record, record, write_records

from sublang.config.recipe import Evaluation, Recipe
from sublang.config.recipe_files import load_recipe
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.eval.scoring.floors import floor_predictions, floor_scores
from sublang.finetune.selection.data import Data
from sublang.jobs.evaluate import evaluate
from sublang.storage.artifacts import read_log

RECIPE = Path(__file__).with_name("recipe.yaml")
DOMAINS = {
    "medical": ("bc5cdr", "chemprot"),
    "scientific": ("scierc_ner", "scicite"),
    "legal": ("e_ner", "unfair_tos"),
}
DOMAIN_OF = {benchmark: domain for domain, benchmarks in DOMAINS.items() for benchmark in benchmarks}
UNITS = [f"{benchmark}/{encoder}" for encoder in ("base", *DOMAINS, "teacher") for benchmark in DOMAIN_OF]
TEACHER_SEEDS = 1
TASK_WEIGHT = 1 / 6  # each of two, beside the corpus's 1


def student_of(domain: str, folder: Path, corpora: Path) -> Path:
    out = folder / domain
    sources = [
        {"path": str(corpora / domain)},
        *({"benchmark": name, "weight": TASK_WEIGHT} for name in DOMAINS[domain]),
    ]
    changes = ["--set", f"corpus.sources={json.dumps(sources)}", "--set", f"domain={domain}"]
    with FileLock(f"{out}.lock"):
        if not (out / "model").exists():
            began = time.perf_counter()
            command = ["run", str(RECIPE), "--out", str(out), "--until", "pretrain", *changes]
            subprocess.run([sys.executable, "-m", "sublang", *command], check=True)
            print(f"{domain}: {(time.perf_counter() - began) / 60:.1f} minutes", flush=True)
    return out / "model"


def run_unit(benchmark: str, encoder: str, recipe: Recipe, folder: Path, corpora: Path) -> Iterator[Record]:
    settings = recipe.finetune
    if encoder == "teacher":
        model = str(recipe.pretrain.teacher)
        settings = settings.model_copy(update={"seeds": TEACHER_SEEDS})
    else:
        model = recipe.model if encoder == "base" else str(student_of(encoder, folder, corpora))
    out = folder / f"{benchmark}-{encoder}"
    (row,) = evaluate([model], [benchmark], Evaluation(finetune=settings), out).results

    loaded = load_benchmark(benchmark)
    splits = Data.of(loaded, read_splits(loaded), settings).used
    for seed, path, dev_scores in zip(row.seeds, row.predictions, row.dev_scores, strict=True):
        predictions = [line["prediction"] for line in read_log(out / path)]
        yield record(benchmark, encoder, seed, splits, predictions, dev=round(max(dev_scores), 2))
    if encoder == "base":
        floors = floor_predictions(splits)
        scores = floor_scores(splits, floors)
        yield record(benchmark, "floor", 0, splits, floors[max(scores, key=scores.__getitem__)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpora", type=Path, help="a folder that holds medical/, scientific/ and legal/")
    parser.add_argument("units", nargs="*", default=UNITS, metavar="BENCHMARK/ENCODER", help="by default, all")
    options = parser.parse_args()
    if unknown := [unit for unit in options.units if unit not in (*UNITS, *DOMAINS)]:
        parser.error(f"{unknown[0]}: no such unit. Give any of {', '.join(UNITS)}.")
    folder = options.folder.resolve()
    corpora = options.corpora.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for unit in options.units:
        benchmark, _, encoder = unit.partition("/")
        path = folder / f"{benchmark}-{encoder}.jsonl"
        if unit in DOMAINS:
            student_of(unit, folder, corpora)
        elif not path.exists():
            write_records(path, list(run_unit(benchmark, encoder, load_recipe(str(RECIPE)), folder, corpora)))


if __name__ == "__main__":
    main()
