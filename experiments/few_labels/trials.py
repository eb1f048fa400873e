"""Runs the trials of docs/measurements/few-labels.md on the folders that cut.py wrote. Finished ones are not repeated.

A trial is BENCHMARK/VARIANT/SEED. Its score on `search` is printed. Its score on `final` is only stored, for table.py
to show once the defaults are chosen. VARIANT@RECIPE starts from the model as adapted by a recipe of adapt.py.
"""

import argparse
import multiprocessing
import time
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from adapt import adapt
from filelock import FileLock

from sublang.config.finetuning import Finetune, SelfTraining
from sublang.encoder.device import device_name, pick_device, pick_precision
from sublang.encoder.forward import Encoder
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import Splits, read_splits
from sublang.eval.scoring.floors import floor_scores
from sublang.eval.scoring.metrics import official_score
from sublang.finetune.predictions import Input
from sublang.finetune.runner import Runner
from sublang.finetune.selection.passages import choose_passages
from sublang.finetune.training.loop import finetune
from sublang.finetune.training.phases import plain_phases
from sublang.finetune.training.preparation import Prepared, prepare
from sublang.finetune.training.self_training import load_soft_labels, save_soft_labels, soft_labels, student_phases
from sublang.storage.artifacts import read_log, write_json
from sublang.storage.models import find_model

MINILM, DISTILBERT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased"
_OF_PRETRAINING = ("tokens", "heldout_loss_before", "heldout_loss_after")


@dataclass(frozen=True)
class Variant:
    settings: dict[str, Any] = field(default_factory=dict)
    model: str = MINILM
    teachers: tuple[str, ...] = ()  # VARIANT/SEED
    student_passes: int = 0  # with no teachers: take as many steps as a student with so many passes


# Spelt out, so that a trial means the same whatever the defaults become.
PLAIN = {"layer_decay": 1.0, "average_epochs": 1, "patience": 3}
STUDENT = PLAIN | {"self_training": {"epochs": 2}}
VARIANTS = {
    "released": Variant(PLAIN | {"restarts": 0, "read_at": "first", "calibrate": False}),
    "plain": Variant(PLAIN),
    "longer": Variant(PLAIN | {"patience": None}, student_passes=2),
    "longer_five_passes": Variant(PLAIN | {"patience": None}, student_passes=5),
    "teacher": Variant(PLAIN | {"epochs": 8, "learning_rate": 1e-4, "patience": None}, DISTILBERT),
    "student": Variant(STUDENT, teachers=("plain{}/0", "plain{}/1")),
    "five_passes": Variant(PLAIN | {"self_training": {"epochs": 5}}, teachers=("plain{}/0", "plain{}/1")),
    "taught": Variant(STUDENT, teachers=("teacher{}/0",)),
    "taught_five_passes": Variant(PLAIN | {"self_training": {"epochs": 5}}, teachers=("teacher{}/0",)),
    "mixed": Variant(STUDENT, teachers=("plain{}/0", "teacher{}/0")),
    "second": Variant(STUDENT, teachers=("student{}/0", "student{}/1")),
}
# Their labels of the passages are kept.
TEACHING = [name + change for name in ("plain", "teacher", "student") for change in ("", "+mean", "+averaged")]
# These go after a variant's name, as in student+layers. Its teachers then have them too.
CHANGES: dict[str, dict[str, Any]] = {
    "mean": {"read_at": "mean"},
    "layers": {"layer_decay": 0.8},
    "averaged": {"average_epochs": None},
    "patient": {"patience": None},
}


def variant_of(name: str) -> Variant:
    base, *changes = name.partition("@")[0].split("+")
    variant, suffix = VARIANTS[base], name.removeprefix(base)
    settings = variant.settings | {key: value for each in changes for key, value in CHANGES[each].items()}
    return replace(variant, settings=settings, teachers=tuple(each.format(suffix) for each in variant.teachers))


@cache
def read(folder: Path) -> tuple[Splits, int]:
    """Returns the splits, whose test set is `search` and then `final`, and the size of `search`."""
    search, final = (read_splits(load_benchmark(str(folder / f"{name}.yaml"))) for name in ("search", "final"))
    return replace(search, test=[*search.test, *final.test]), len(search.test)


def passages_of(folder: Path, data: Prepared) -> list[Input]:
    documents = (Input(row["id"], row["text"]) for row in read_log(folder / "unlabelled.jsonl"))
    splits, task = data.splits, data.task
    return choose_passages(task, documents, splits.train, [*splits.dev, *splits.test], SelfTraining().passages)[0]


def ensure(root: Path, trial: str) -> None:
    benchmark, name, seed = trial.split("/")
    if name == "floor":
        write_json(root / benchmark / "floor.json", floor(root / benchmark))
        return
    for teacher in variant_of(name).teachers:
        ensure(root, f"{benchmark}/{teacher}")
    path = root / benchmark / f"{name}-{seed}.json"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_json(path, row := run(path, name, int(seed)))
            print(trial, *(f"{key} {row[key]:.1f}" for key in ("dev", "search", "steps", "seconds")), flush=True)


def floor(folder: Path) -> dict[str, Any]:
    splits, searched = read(folder)
    scored = {"dev": splits.dev, "search": splits.test[:searched], "final": splits.test[searched:]}
    best = {split: max(floor_scores(replace(splits, test=own)).values()) for split, own in scored.items()}
    return {"benchmark": folder.name, "variant": "floor", "seed": 0, **best}


def run(path: Path, name: str, seed: int) -> dict[str, Any]:
    variant, folder, device = variant_of(name), path.parent, pick_device()
    (splits, searched), settings, model = read(folder), Finetune(**variant.settings), find_model(variant.model)
    pretraining = {}
    if recipe := name.partition("@")[2]:
        adapted, summary = adapt(folder, model, recipe)
        model, pretraining = find_model(str(adapted)), {key: summary[key] for key in _OF_PRETRAINING}
    data, began = prepare(folder.name, splits, model, settings), time.perf_counter()
    phases, passages = plain_phases(data, settings), passages_of(folder, data)
    if variant.teachers:
        labels = [load_soft_labels(folder / f"{each.replace('/', '-')}.npz") for each in variant.teachers]
        phases = student_phases(data, settings, settings.self_training or SelfTraining(), passages, labels)
    elif passes := variant.student_passes:
        phases = [replace(phases[0], epochs=round(2 + passes + passes * len(passages) / len(data.train)))]
    (rate,) = settings.rates(model.width, splits.scoring.kind)
    outcome = finetune(data, settings, rate, seed, path.stem, lambda _: None, phases)
    row = {
        **{"benchmark": folder.name, "variant": name, "seed": seed, "device": device_name(device)},
        **{"precision": pick_precision("auto", device, ""), **pretraining},
        **{"steps": outcome.log[-1]["step"], "best_epoch": outcome.best_epoch, "restarts": outcome.restarts},
        **{"seconds": time.perf_counter() - began, "dev": outcome.log[outcome.best_epoch - 1]["dev_score"]},
    }
    for split, part in {"search": slice(searched), "final": slice(searched, None)}.items():
        row[split] = official_score(splits.scoring, splits.test[part], outcome.predictions[part])
    if seed < 2 and name in TEACHING:
        began, runner = time.perf_counter(), Runner(Encoder(outcome.model), device, pick_precision("auto", device, ""))
        save_soft_labels(soft_labels(outcome.task, runner, passages, "labelling"), path.with_suffix(".npz"))
        row["labelling_seconds"] = time.perf_counter() - began
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", nargs="+", metavar="BENCHMARK/VARIANT/SEED")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(options.workers) as pool:
        pool.map(partial(ensure, options.folder), options.trials, chunksize=1)
