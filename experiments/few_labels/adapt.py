"""Continues a model's pretraining on a cut benchmark's own training text, for the trials that name a recipe.

The text is the 500 labelled examples and the unlabelled ones. Text that is also scored is dropped from it.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from sublang.domains.tokenizer.vocabulary import load_tokenizer
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.storage.artifacts import STAMP, read_log, write_log
from sublang.storage.models import ModelFiles

# After Gururangan et al. (2020), with fewer passes and a smaller batch.
FIRST: dict[str, Any] = {"passes": 30, "batch_tokens": 1024, "learning_rate": 1e-4, "mask_rate": 0.15, "warmup": 0.06}
FASTER = FIRST | {"learning_rate": 3e-4}
PLATEAU = {"plateau": 0.7, "mask_rate": [0.3, 0.3, 0.3, 0.3, 0.15]}
RECIPES: dict[str, dict[str, Any]] = {
    "30_passes": FIRST,
    "3e-4": FASTER,
    "plateau": FASTER | PLATEAU,
    "frozen_half": FASTER | {"frozen_layers": 3},
    "10_passes_3e-4": FASTER | {"passes": 10},
    "10_passes_plateau": FASTER | PLATEAU | {"passes": 10},
    "10_passes_frozen_half": FASTER | {"passes": 10, "frozen_layers": 3},
    # What `sublang init` wrote before the search, as its baseline.
    "init": {"passes": 3, "batch_tokens": 1024, "learning_rate": 3e-4, "mask_rate": 0.25, "warmup": 0.2},
}


def adapt(folder: Path, base: ModelFiles, name: str) -> tuple[Path, dict[str, Any]]:
    """Returns the adapted model's folder and pretraining's summary. A finished run is reused."""
    out = folder.resolve() / f"{Path(base.name).name}@{name}"
    with FileLock(f"{out}.lock"):
        if not (path := Path(f"{out}.yaml")).exists():
            path.write_text(yaml.safe_dump(recipe(folder.resolve(), base, RECIPES[name])))
        subprocess.run([sys.executable, "-m", "sublang", "run", path, "--out", out, "--until", "pretrain"], check=True)
    return out / "model", json.loads((out / "model" / STAMP).read_text())["summary"]


def recipe(folder: Path, base: ModelFiles, settings: dict[str, Any]) -> dict[str, Any]:
    labelled = read_splits(load_benchmark(str(folder / "search.yaml"))).train
    rows = [*read_log(folder / "unlabelled.jsonl"), *({"id": each.id, "text": each.texts[0]} for each in labelled)]
    write_log(folder / "text.jsonl", rows)
    tokens = sum(map(len, load_tokenizer(base.folder)([row["text"] for row in rows])["input_ids"]))
    pretrain = {key: value for key, value in settings.items() if key != "passes"}
    steps = round(settings["passes"] * tokens / settings["batch_tokens"])
    # A recipe's benchmarks need names of their own, and the two files have the same.
    final = yaml.safe_load((folder / "final.yaml").read_text()) | {"name": "final"}
    (folder / "set_aside.yaml").write_text(yaml.safe_dump(final))
    scored = {"benchmarks": [str(folder / f"{name}.yaml") for name in ("search", "set_aside")]}
    return {
        "format": 1,
        "domain": folder.name,
        "model": base.name,
        "corpus": {"sources": [{"path": str(folder / "text.jsonl")}], "decontaminate": scored, "heldout": 0.02},
        "pretrain": pretrain | {"steps": steps, "zero_stage": 0, "checkpoint_every": 100, "diagnostic_tokens": 0},
    }
