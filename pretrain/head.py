"""Warming up the weights that the base model lacks: an MLM head, or the embeddings of new tokens.

Untrained, they would send large, meaningless gradients into the encoder, so they are trained alone first.
"""

import math

import numpy as np
import torch

from sublang.config.recipe import Pretrain
from sublang.encoder.optimizer import rate_factor
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.embeddings import token_tables
from sublang.pretrain.engine.checkpoints import Checkpoints, Position
from sublang.pretrain.engine.zero import Engine
from sublang.pretrain.loop import seed_dropout
from sublang.pretrain.start import Start
from sublang.runtime import console, stopping

_COUNTED_SEQUENCES = 20_000


def head_steps(settings: Pretrain) -> int:
    return min(math.ceil(settings.steps / 5), 500) if settings.head_steps is None else settings.head_steps


def train_new_weights(start: Start, feed: Feed, settings: Pretrain, seed: int, checkpoints: Checkpoints) -> None:
    """Train them, from the last of `checkpoints` if there is one. The last step is saved too."""
    world = checkpoints.world
    objective, new_rows, steps = start.objective, start.new_rows, head_steps(settings)
    *_, model = objective.models.values()
    old = set(map(id, objective.parameters())) - set(map(id, start.new))
    bias = getattr(model.get_output_embeddings(), "bias", None)
    if bias is not None and id(bias) not in old:
        # The corpus's token frequencies are the first thing a head learns; it may as well start with them.
        picked = np.unique(np.linspace(0, len(feed.train) - 1, _COUNTED_SEQUENCES).astype(int))
        counts = np.bincount(np.concatenate([feed.train[index] for index in picked]), minlength=len(bias)) + 1
        bias.data.copy_(torch.from_numpy(np.log(counts) - np.log(counts).mean()))
    if not steps:
        return

    for weight in objective.parameters():
        weight.requires_grad_(id(weight) not in old)
    # In a table with old rows and new, the old get no gradient. Without decay, AdamW then leaves them as they are.
    rows, hooks = new_rows.to(world.device), []
    for table in token_tables(model) if new_rows.any() else ():
        if id(table) in old:
            hooks.append(
                table.requires_grad_().register_hook(lambda grad: grad * rows.view(-1, *[1] * (grad.ndim - 1)))
            )
    # So few weights have gradients and optimizer state that there is nothing worth sharding.
    alone = settings.model_copy(
        update={"zero_stage": 0, "weight_decay": 0.0, "offload": "none", "deepspeed_config": None, "compile": False}
    )
    engine = Engine(objective, alone, feed.accumulation, world)
    title = "training the new head" if start.new else "training the new tokens' embeddings"
    try:
        _train(engine, feed, settings, seed, checkpoints, title)
    finally:
        engine.close()
    for hook in hooks:
        hook.remove()
    objective.requires_grad_(True)


def _train(engine: Engine, feed: Feed, settings: Pretrain, seed: int, checkpoints: Checkpoints, title: str) -> None:
    steps, world, resuming = head_steps(settings), checkpoints.world, checkpoints.latest()
    first = saved = done = checkpoints.restore(engine, resuming, title).step if resuming else 0

    def may_stop() -> None:
        check(timed=done > first)

    with (
        stopping.deferred(settings.time_limit_minutes, world.max) as check,
        console.progress(title, steps, "steps", first) as advance,
    ):
        try:
            for step in range(first + 1, steps + 1):
                # These are the batches after the run's last, so that the run does not open on text just seen.
                batch = feed.step(settings.steps + step)
                seed_dropout(seed, settings.steps + step, world.rank)
                rate = settings.head_learning_rate * rate_factor(step, steps, settings.warmup)
                engine.step(batch.micro_batches, rate, may_stop)
                if (done := step) % settings.checkpoint_every == 0 or done == steps:
                    checkpoints.save(engine, Position(saved := done))
                advance(1, batch.tokens)
        except stopping.Stopped:
            if done > saved:
                checkpoints.save(engine, Position(done))
                console.note(f"{title}: saved step {done}")
            raise
