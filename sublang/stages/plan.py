"""A run's stages and their keys, worked out before any of them starts."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sublang.artifacts import Stage, digest, read_json, write_json
from sublang.domains.recipe import Recipe
from sublang.domains.sources import describe_source
from sublang.errors import SublangError
from sublang.eval.benchmark import Benchmark, load_benchmarks
from sublang.models import ModelFiles, find_model

RUN_FORMAT = 1
# These change how pretraining runs, not what it computes, so they stay out of its key.
_OPERATIONAL = {"micro_batch_tokens", "checkpoint_every", "log_every", "heldout_every"}
_OWN_NAMES = (
    "recipe.yaml",
    "corpus",
    "tokenizer",
    "tokens",
    "pretrain",
    "model",
    "finetune",
    "results.json",
    "report.html",
)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    out: Path
    base: ModelFiles
    benchmarks: list[Benchmark]
    corpus: Stage
    tokenizer: Stage
    tokens: Stage
    pretrain: Stage  # its folder is model/; the log and checkpoints are in `workspace`

    @property
    def workspace(self) -> Stage:
        return Stage("pretrain", self.out / "pretrain", self.pretrain.settings)

    @property
    def fingerprints(self) -> dict[str, Any]:
        return {
            "base_model": self.base.fingerprint,
            "corpus": self.corpus.key,
            "benchmarks": {benchmark.name: digest(benchmark.identity()) for benchmark in self.benchmarks},
        }

    @property
    def key(self) -> str:
        """Tells one experiment from another: the same recipe and data in the same folder continue one MLflow run."""
        identity = read_json(self.out / "run.json", RUN_FORMAT)["id"]
        settings = self.recipe.model_dump(include={"name", "domain", "finetune"}, exclude_none=True)
        return digest([identity, self.pretrain.key, self.fingerprints, settings])


def make_plan(recipe: Recipe, out: Path) -> Plan:
    """Find every input and refuse what cannot work. Nothing is written."""
    if out.is_file():
        raise SublangError(f"--out {out}: this is a file. Give a folder.")
    if not (out / "run.json").exists() and (taken := [name for name in _OWN_NAMES if (out / name).exists()]):
        raise SublangError(f"--out {out}: it holds a {taken[0]} that sublang did not write. Give a new folder.")
    benchmarks = load_benchmarks(recipe.benchmarks)
    sources = [describe_source(source) for source in recipe.corpus.sources]
    base = find_model(recipe.model)
    base.check_length(recipe.pretrain.max_length, "pretrain.max_length")
    base.check_length(recipe.finetune.max_length or 0, "finetune.max_length")

    def stage(name: str, settings: dict[str, Any], folder: str = "", **inputs: str) -> Stage:
        return Stage(name, out / (folder or name), {**settings, "inputs": inputs})

    corpus = stage("corpus", {"corpus": recipe.corpus.model_dump() | {"sources": sources}})
    tokenizer = stage("tokenizer", {"tokenizer": recipe.tokenizer.model_dump()}, model=base.fingerprint)
    tokens = stage("tokens", {}, corpus=corpus.key, tokenizer=tokenizer.key)
    training = {"seed": recipe.seed, "pretrain": recipe.pretrain.model_dump(exclude=_OPERATIONAL)}
    pretrain = stage("pretrain", training, "model", tokens=tokens.key, model=base.fingerprint)
    return Plan(recipe, out, base, benchmarks, corpus, tokenizer, tokens, pretrain)


@contextmanager
def claim(out: Path) -> Iterator[None]:
    """Make `out` a run folder, and keep other jobs out of it."""
    lock = FileLock(out / ".lock", timeout=0)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SublangError(f"{out}: another job is writing here. Wait for it, or give another --out.") from None
    except OSError as error:
        raise SublangError(f"{out}: cannot be written ({error.strerror}). Give another --out.") from None
    try:
        if not (out / "run.json").exists():
            write_json(out / "run.json", {"format": RUN_FORMAT, "id": uuid.uuid4().hex})
        yield
    finally:
        lock.release()
