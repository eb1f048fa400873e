"""The search for distillation's settings. No test set is read, and a finished trial is not repeated.

A trial is TASK/VARIANT/SEED. VARIANT is `base`, `teacher`, levers joined by `+`, or a teacher and a method of
alignments.py, as in `roberta-by-offsets`. With `@0.5` after it, the student's weights are averaged with the base's,
and the number is the student's share.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from alignments import TEACHERS, aligned_examples, take_vocabulary
from filelock import FileLock
from students import BERT, MINILM, TASKS, Settings, distil, read_examples, token_store

from sublang.config.finetuning import Finetune
from sublang.domains.tokenizer.vocabulary import load_tokenizer
from sublang.encoder.device import reuse_buffers
from sublang.encoder.load import load_model, save_model
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import Splits, read_splits, sample
from sublang.eval.scoring.metrics import official_score
from sublang.finetune.training.loop import finetune
from sublang.finetune.training.preparation import prepare
from sublang.pretrain.snapshots import write_mix
from sublang.storage.artifacts import read_log
from sublang.storage.models import find_model

LABELS = 200
EPOCHS = 12
LEVERS: dict[str, dict[str, Any]] = {
    "plain": {},
    "task": {"corpus_blocks": 3, "task_passes": 1},
    "task_only": {"corpus_blocks": 0, "task_passes": 3},
    "quarter_text": {"corpus_blocks": 1, "passes": 4},
    "2_passes": {"passes": 2},
    "4_passes": {"passes": 4},
    "1M": {"corpus_blocks": 8},
    "2M": {"corpus_blocks": 16},
    "layer_6": {"layers": (6,)},
    "layer_12": {"layers": (12,)},
    "layers_6_12": {"layers": (6, 12)},
    "masked": {"mask_rate": 0.15},
    "anchor": {"anchor": 1.0},
    "1e-4": {"learning_rate": 1e-4},
    "1e-3": {"learning_rate": 1e-3},
    "no_dropout": {"dropout": 0.0},
}


@cache
def search_splits(task: str) -> Splits:
    """Further training examples choose the epoch, and the dev file is scored in the test set's place."""
    splits = read_splits(load_benchmark(task))
    train = sample(splits.train, LABELS)
    used = {example.texts for example in train}
    others = [example for example in splits.train if example.texts not in used]
    return replace(splits, train=train, dev=sample(others, 60), test=sample(splits.dev, 1000))


def student_folder(folder: Path, corpora: Path, domain: str, variant: str) -> Path:
    levers, _, share = variant.partition("@")
    out = folder / domain / f"student-{variant}"
    with FileLock(folder / f"{domain}-{variant}.lock"):
        if not (out / "facts.json").exists():
            if share:
                facts = write_average(student_folder(folder, corpora, domain, levers), float(share), out)
            else:
                facts = write_student(token_store(folder, corpora, domain), levers, out)
            (out / "facts.json").write_text(json.dumps(facts))
    return out


def write_average(student: Path, share: float, out: Path) -> dict[str, float]:
    write_mix(find_model(MINILM), find_model(str(student)), share, out)
    return json.loads((student / "facts.json").read_text())


def write_student(store: Path, levers: str, out: Path) -> dict[str, float]:
    teacher, _, method = levers.partition("-by-")
    changes = {} if method else {key: value for lever in levers.split("+") for key, value in LEVERS[lever].items()}
    settings = Settings(**changes)
    model = load_model(find_model(MINILM), "embedding", 0, dropout=settings.dropout).model
    tokenizer = load_tokenizer(find_model(TEACHERS[teacher] if method == "vocabulary" else MINILM).folder)
    if method == "vocabulary":
        take_vocabulary(model, tokenizer)
    examples = aligned_examples(store.parent, teacher, method) if method else read_examples(store, settings)
    began = time.perf_counter()
    facts = distil(model, examples, settings)
    facts["student_seconds"] = round(time.perf_counter() - began)
    save_model(model, out)
    tokenizer.save_pretrained(out)
    return facts


def run_trial(folder: Path, corpora: Path, trial: str) -> dict[str, Any]:
    task, variant, seed = trial.split("/")
    facts = {}
    name = {"base": MINILM, "teacher": BERT}.get(variant)
    if not name:
        domain = next(domain for domain, tasks in TASKS.items() if task in tasks)
        student = student_folder(folder, corpora, domain, variant)
        name = str(student)
        facts = json.loads((student / "facts.json").read_text())
    model = find_model(name)
    splits = search_splits(task)
    settings = Finetune(epochs=EPOCHS, patience=None, calibrate=False)
    (rate,) = settings.rates(model.width, splits.scoring.kind)
    began = time.perf_counter()
    outcome = finetune(prepare(task, splits, model, settings), settings, rate, int(seed), trial, lambda _: None)
    score = official_score(splits.scoring, splits.test, outcome.predictions)
    return {"trial": trial, "score": round(score, 2), "seconds": round(time.perf_counter() - began), **facts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpora", type=Path, help="a folder that holds medical/ and scientific/")
    parser.add_argument("trials", nargs="+", metavar="TASK/VARIANT/SEED")
    options = parser.parse_args()
    reuse_buffers()
    options.folder.mkdir(parents=True, exist_ok=True)
    records = options.folder / "trials.jsonl"
    records.touch()
    for trial in options.trials:
        if trial not in {record["trial"] for record in read_log(records)}:
            line = json.dumps(run_trial(options.folder.resolve(), options.corpora.resolve(), trial))
            with records.open("a") as file:
                print(line, file=file)
            print(line, flush=True)


if __name__ == "__main__":
    main()
