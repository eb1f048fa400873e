"""One rank's part in pretraining, from the base model's files to the trained weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sublang import console
from sublang.domains.recipe import Corpus, Pretrain
from sublang.domains.vocabulary import Vocabulary
from sublang.encoder.forward import has_fast_path
from sublang.encoder.load import load_model
from sublang.models import ModelFiles
from sublang.pretrain.checkpoints import Checkpoints, Position
from sublang.pretrain.embeddings import adopt_vocabulary
from sublang.pretrain.engine import Engine
from sublang.pretrain.feed import Feed
from sublang.pretrain.head import fit_new_weights, head_steps
from sublang.pretrain.log import Log, Mirror
from sublang.pretrain.loop import train
from sublang.pretrain.memory import with_micro_batch
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.pretrain.world import World


@dataclass(frozen=True)
class Job:
    base: ModelFiles
    tokenizer: Path
    store: Path
    folder: Path  # for the log and the checkpoints
    corpus: Corpus
    settings: Pretrain
    seed: int


@dataclass(frozen=True)
class Trained:
    weights: dict[str, torch.Tensor]  # empty except on the main rank
    facts: dict[str, Any]


def pretrain(job: Job, world: World, mirror: Mirror) -> Trained:
    """Train, from the last checkpoint in the job's folder if there is one."""
    settings, vocabulary = job.settings, Vocabulary.load(job.tokenizer)
    checkpoints = Checkpoints(job.folder / "checkpoints", world, settings.checkpoints_kept)
    resuming = checkpoints.latest()

    torch.manual_seed(job.seed)
    original = Vocabulary.load(job.base.folder)
    loaded = load_model(job.base, "mlm", original.size, dropout=settings.dropout)
    new_rows = adopt_vocabulary(loaded.model, original, vocabulary)
    has_new_weights = bool(loaded.new or new_rows.any())
    settings = with_micro_batch(loaded.model, settings, world)
    feed = Feed(job.store, vocabulary, job.corpus, settings, job.seed, world)
    if not (fast := has_fast_path(loaded.model.config)):
        console.note(f"pretrain: {loaded.model.config.model_type} has no fast path, so it takes the stock forward")
    if loaded.new and not resuming:
        console.warn(
            f"{job.base.name} has no MLM head. A new one is trained alone for {head_steps(settings)} steps first "
            "(pretrain.head_steps); held-out loss is measured from there."
        )
    if has_new_weights and not resuming:
        fit_new_weights(loaded, new_rows, feed, settings, job.seed, world)

    engine = Engine(
        MaskedLanguageModel(loaded.model, settings.activation_checkpointing), settings, feed.accumulation, world
    )
    try:
        at = checkpoints.restore(engine, resuming) if resuming else Position()
        log = Log(job.folder / "metrics.jsonl", mirror, at, world)
        train(engine, feed, settings, job.seed, world, checkpoints, log)
        weights = engine.weights(loaded.model)
    finally:
        engine.close()
    facts = {
        "forward": "packed" if fast else "padded",
        "precision": engine.precision,
        "device": world.device.type,
        "ranks": world.size,
        "micro_batch_tokens": settings.micro_batch_tokens,
        "head_steps": head_steps(settings) if has_new_weights else 0,
        "new_head": bool(loaded.new),
        "skipped_steps": log.at.skipped_steps,
        "mix": feed.mix,
        "epochs": settings.steps * settings.batch_tokens / int(feed.train.lengths.sum()),
    }
    return Trained(weights, facts)
