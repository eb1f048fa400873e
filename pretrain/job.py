"""One rank's part in pretraining, from the base model's files to the trained weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sublang.config.recipe import Corpus, Pretrain
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.device import autocast, device_name, pick_precision
from sublang.encoder.forward import Encoder
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.data.teacher_states import StoredStates, is_worth_storing
from sublang.pretrain.diagnostics.measurements import DIAGNOSTICS_FORMAT, diagnose
from sublang.pretrain.engine.checkpoints import HEAD_CHECKPOINTS, Checkpoints, Position
from sublang.pretrain.engine.memory import with_micro_batch
from sublang.pretrain.engine.world import World
from sublang.pretrain.engine.zero import Engine
from sublang.pretrain.head import head_steps, train_new_weights
from sublang.pretrain.log import Log, Mirror
from sublang.pretrain.loop import train
from sublang.pretrain.objectives.distil import FITTED_TOKENS, Distillation
from sublang.pretrain.snapshots import raw_path, save_raw
from sublang.pretrain.start import freeze_lower_layers, load_start
from sublang.runtime import console
from sublang.storage.artifacts import write_json
from sublang.storage.models import ModelFiles

FIRST_DIAGNOSTICS = "diagnostics_before.json"


@dataclass(frozen=True)
class Job:
    base: ModelFiles
    tokenizer: Path
    store: Path
    folder: Path  # for the log and the checkpoints
    corpus: Corpus
    settings: Pretrain
    seed: int
    generator: ModelFiles | None = None
    snapshots: Sequence[int] = ()  # the steps after which the weights are kept
    teacher: ModelFiles | None = None


@dataclass(frozen=True)
class Trained:
    weights: dict[str, torch.Tensor]  # the objective's; empty except on the main rank
    facts: dict[str, Any]
    feed: Feed


def pretrain(job: Job, world: World, mirror: Mirror) -> Trained:
    """Train, from the last checkpoint in the job's folder if there is one."""
    vocabulary = Vocabulary.load(job.tokenizer)
    checkpoints = Checkpoints(job.folder / "checkpoints", world, job.settings.checkpoints_kept)
    resuming = checkpoints.latest()

    torch.manual_seed(job.seed)
    start = load_start(job.base, job.generator, vocabulary, job.settings, job.teacher)
    objective, has_new_weights = start.objective, bool(start.new or start.new_rows.any())
    settings = with_micro_batch(objective, job.settings, world)
    feed = Feed(job.store, vocabulary, job.corpus, settings, job.seed, world, objective)
    parameters = objective.models[""].num_parameters()
    fast = any(each.fast for each in objective.modules() if isinstance(each, Encoder))
    precision = pick_precision(settings.precision, world.device, "pretrain.precision")
    ranks = f"{world.size} ranks" if world.size > 1 else "1 rank"
    console.note(f"pretrain: on {device_name(world.device)} in {precision}, {ranks}, ZeRO stage {settings.zero_stage}")
    if not fast:
        console.note(f"pretrain: {job.base.config['model_type']} has no fast path here, so it takes the stock forward")
    if isinstance(objective, Distillation):
        if is_worth_storing(int(feed.train.lengths.sum()), objective.teacher, settings, world.device):
            feed.stored_states = StoredStates(job.folder / "teacher_states", feed.train)
            feed.stored_states.fill(objective.teacher, settings, precision, world)
        with autocast(world.device, precision):
            objective.to(world.device).fit_projection(list(feed.training_sample(FITTED_TOKENS)))
    if not resuming:
        if start.new and head_steps(settings):
            head = "RTD" if settings.objective == "rtd" else {"mlm": "MLM"}.get(objective.head, "language-model")
            console.warn(
                f"{job.base.name} has no {head} head. A new one is trained alone for "
                f"{head_steps(settings)} steps first (pretrain.head_steps); held-out loss is measured from there."
            )
        if has_new_weights:
            train_new_weights(start, feed, settings, job.seed, Checkpoints(job.folder / HEAD_CHECKPOINTS, world, 1))
        if world.is_main and settings.diagnostic_tokens and objective.predicts_tokens:
            write_json(job.folder / FIRST_DIAGNOSTICS, {"format": DIAGNOSTICS_FORMAT, **diagnose(objective, feed)})

    freeze_lower_layers(objective, settings)
    engine = Engine(objective, settings, feed.accumulation, world)

    def snapshot(step: int) -> None:
        if step in job.snapshots and (gathered := engine.weights(objective)):
            save_raw(gathered, raw_path(job.folder, step))

    if engine.is_compiled:
        console.note("pretrain: the layers are compiled in the first step, which may take a minute")
    elif settings.compile is True:
        console.warn("pretrain.compile: this model's layers cannot be compiled, so they run as they are.")
    try:
        at = checkpoints.restore(engine, resuming) if resuming else Position()
        log = Log(job.folder / "metrics.jsonl", mirror, at, engine.terms, world)
        train(engine, feed, settings, job.seed, world, checkpoints, log, snapshot)
        weights = engine.weights(objective)
    finally:
        engine.close()
    facts = {
        "objective": settings.objective,
        "parameters": parameters,
        "forward": "packed" if fast else "padded",
        "precision": engine.precision,
        "device": world.device.type,
        "device_name": device_name(world.device).removeprefix("the "),
        "compiled": engine.is_compiled,
        "ranks": world.size,
        "micro_batch_tokens": settings.micro_batch_tokens,
        "head_steps": head_steps(settings) if has_new_weights else 0,
        "new_head": bool(start.new),
        "skipped_steps": log.at.skipped_steps,
        "flops": log.at.flops,
        "mix": feed.mix,
        "epochs": settings.steps * settings.batch_tokens / int(feed.train.lengths.sum()),
    }
    if job.teacher:
        facts["teacher"] = job.teacher.name
    return Trained(weights, facts, feed)


def step_flops(job: Job, world: World) -> float:
    """Estimate a step's FLOPs from batches across the run. 0 for an architecture that cannot be counted."""
    vocabulary, steps = Vocabulary.load(job.tokenizer), job.settings.steps
    objective = load_start(job.base, job.generator, vocabulary, job.settings, job.teacher).objective
    feed = Feed(job.store, vocabulary, job.corpus, job.settings, job.seed, world, objective)
    sample = [feed.step(1 + steps * (2 * at + 1) // 64) for at in range(32)]
    flops = sum(objective.flops(micro) for step in sample for micro in step.micro_batches)
    return flops / sum(step.tokens for step in sample) * job.settings.batch_tokens
