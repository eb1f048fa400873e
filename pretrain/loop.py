"""The pretraining loop."""

import math
from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch

from sublang.config.recipe import Pretrain
from sublang.encoder.optimizer import rate_factor
from sublang.errors import SublangError
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.data.sampler import DROPOUT
from sublang.pretrain.engine.checkpoints import Checkpoints
from sublang.pretrain.engine.world import World
from sublang.pretrain.engine.zero import Engine
from sublang.pretrain.log import Log
from sublang.runtime import console, stopping

_SCALE_SEARCH = 16  # fp16 starts at a loss scale of 2^16, and skips steps by design while it halves that
_REMEDY = "Lower pretrain.learning_rate, or set pretrain.precision=fp32. The checkpoints from before are kept."


def seed_dropout(seed: int, step: int, rank: int) -> None:
    """Seed dropout from the step's number, so that a checkpoint needs no random state."""
    torch.manual_seed(int(np.random.SeedSequence([DROPOUT, seed, step, rank]).generate_state(1)[0]))


def train(
    engine: Engine,
    feed: Feed,
    settings: Pretrain,
    seed: int,
    world: World,
    checkpoints: Checkpoints,
    log: Log,
    snapshot: Callable[[int], None] = lambda step: None,
) -> None:
    """`snapshot` is called on every rank after each step, before any checkpoint of that step."""
    heldout, heldout_every = feed.heldout(), settings.heldout_every or math.ceil(settings.steps / 5)
    most_skipped = settings.max_skipped_steps + _SCALE_SEARCH * (engine.precision == "fp16")
    first = saved = log.at.step
    in_a_row, schedule = 0, (settings.warmup, settings.decay, settings.plateau or 0.0)

    def may_stop() -> None:
        # The time limit waits for one step, so that a command which is repeated always gets somewhere.
        check(timed=log.at.step > first)

    def is_due(every: int) -> bool:
        return log.at.step % every == 0 or log.at.step == settings.steps

    def validate() -> None:
        log.write_line()
        losses = {f"heldout_{name}": mean for name, mean in engine.mean_losses(heldout, may_stop).items()}
        if not math.isfinite(loss := losses["heldout_loss"]):
            raise SublangError(f"pretrain: the held-out loss is {loss} at step {log.at.step}. {_REMEDY}")
        log.amend(losses | {"heldout_loss_per_byte": loss * feed.tokens_per_byte})
        log.start_clock()

    def save() -> int:
        log.write_line()
        checkpoints.save(engine, log.at)
        log.start_clock()
        return log.at.step

    with (
        stopping.deferred(settings.time_limit_minutes, world.max) as check,
        console.progress("pretrain", settings.steps, "steps", first) as advance,
        closing(feed.ahead(range(first + 1, settings.steps + 1))) as batches,
    ):
        try:
            if is_due(heldout_every) and not log.has_heldout:
                validate()
            log.start_clock()
            for step, batch, prepare_next in batches:
                rate = settings.learning_rate * rate_factor(step, settings.steps, *schedule)
                seed_dropout(seed, step, world.rank)
                update = engine.step(batch.micro_batches, rate, may_stop, prepare_next)
                log.count(update, batch.tokens)

                in_a_row = 0 if update.applied else in_a_row + 1
                if in_a_row:
                    console.warn(f"pretrain: step {step} was skipped, because its loss or gradient is not finite.")
                if in_a_row or is_due(settings.log_every):
                    log.write_line()
                if in_a_row >= most_skipped or log.at.skipped_steps == settings.steps:
                    raise SublangError(
                        f"pretrain: {in_a_row} steps in a row were not finite, to step {step}. {_REMEDY}"
                    )
                snapshot(step)
                if is_due(heldout_every):
                    validate()
                # Weights that may be diverging must not push the good checkpoints out.
                if is_due(settings.checkpoint_every) and not in_a_row:
                    saved = save()
                advance(1, batch.tokens, log.remark)
        except stopping.Stopped:
            if log.at.step > saved:
                console.note(f"pretrain: saved step {save()}")
            raise
