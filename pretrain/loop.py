"""The pretraining loop."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sublang import console
from sublang.artifacts import read_log, write_log
from sublang.domains.recipe import Pretrain
from sublang.errors import SublangError
from sublang.optim import rate_factor
from sublang.pretrain.checkpoints import Checkpoints, Position
from sublang.pretrain.engine import Engine
from sublang.pretrain.feed import Feed
from sublang.pretrain.sampler import DROPOUT
from sublang.pretrain.world import World

Mirror = Callable[[list[dict[str, Any]]], None]


class Log:
    """`metrics.jsonl`, which only the main rank writes, and whatever mirrors it."""

    def __init__(self, path: Path, mirror: Mirror, resumed_at: int, world: World) -> None:
        self._path, self._mirror, self._writes = path, mirror, world.is_main
        if self._writes:
            # The steps after the checkpoint are about to be run, and logged, again.
            write_log(path, [row for row in read_log(path) if resumed_at and row["step"] <= resumed_at])

    def add(self, row: dict[str, Any]) -> None:
        if self._writes:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
            self._mirror([row])


def seed_dropout(seed: int, step: int, rank: int) -> None:
    """Seeding each step anew leaves no random state for a checkpoint to hold."""
    torch.manual_seed(int(np.random.SeedSequence([DROPOUT, seed, step, rank]).generate_state(1)[0]))


def train(
    engine: Engine,
    feed: Feed,
    settings: Pretrain,
    seed: int,
    world: World,
    checkpoints: Checkpoints,
    log: Log,
    at: Position,
) -> None:
    heldout = feed.heldout()
    heldout_every = settings.heldout_every or math.ceil(settings.steps / 5)

    def measure() -> dict[str, float]:
        loss = engine.mean_loss(heldout)
        return {"heldout_loss": loss, "heldout_loss_per_byte": loss * feed.tokens_per_byte}

    if at.step == 0:
        log.add(asdict(at) | measure())

    with console.progress("pretrain", settings.steps, "steps", at.step) as advance:
        losses, tokens, remark, clock = [], 0, "", time.perf_counter()
        for step in range(at.step + 1, settings.steps + 1):
            batch = feed.step(step)
            rate = settings.learning_rate * rate_factor(step, settings.steps, settings.warmup, settings.decay)
            seed_dropout(seed, step, world.rank)
            losses.append(engine.step(batch.micro_batches, rate))
            tokens += batch.tokens

            validate = step % heldout_every == 0 or step == settings.steps
            save = step % settings.checkpoint_every == 0 and step < settings.steps
            if step % settings.log_every == 0 or validate or save:
                sums, targets = zip(*losses, strict=True)
                loss = float(world.sum(sum(sums))) / max(float(sum(targets)), 1)
                if not math.isfinite(loss):
                    raise SublangError(
                        f"pretrain: the loss became {loss} by step {step}. Lower pretrain.learning_rate, "
                        "or set pretrain.precision=fp32."
                    )
                seconds = time.perf_counter() - clock
                at = Position(step, at.tokens + tokens, at.seconds + seconds)
                row = {**asdict(at), "loss": loss, "learning_rate": rate, "tokens_per_second": tokens / seconds}
                if math.isfinite(engine.grad_norm):  # fp16 overflows now and then by design, and skips that update
                    row["grad_norm"] = engine.grad_norm
                losses, tokens, remark = [], 0, f"loss {loss:.3f}"
                if validate:
                    row |= measure()
                clock = time.perf_counter()
                log.add(row)
                if save:
                    checkpoints.save(engine, at)
            advance(1, batch.tokens, remark)
