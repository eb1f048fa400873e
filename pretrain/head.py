"""Giving a base model that has no MLM head one that is worth training with.

A random head sends large, meaningless gradients into the encoder, so it is first trained alone.
"""

import math

import numpy as np
import torch

from sublang import console
from sublang.domains.recipe import Pretrain
from sublang.encoder.load import Loaded
from sublang.optim import rate_factor
from sublang.pretrain.engine import Engine
from sublang.pretrain.feed import Feed
from sublang.pretrain.loop import seed_dropout
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.pretrain.world import World

_COUNTED_SEQUENCES = 20_000


def head_steps(settings: Pretrain) -> int:
    return min(math.ceil(settings.steps / 5), 500) if settings.head_steps is None else settings.head_steps


def fit_head(loaded: Loaded, feed: Feed, settings: Pretrain, seed: int, world: World) -> None:
    model, steps = loaded.model, head_steps(settings)
    old = {id(weight) for name, weight in model.named_parameters(remove_duplicate=False) if name not in loaded.new}
    bias = model.get_output_embeddings().bias
    if bias is not None and id(bias) not in old:
        # The corpus's token frequencies are the first thing a head learns; it may as well start with them.
        picked = np.unique(np.linspace(0, len(feed.train) - 1, _COUNTED_SEQUENCES).astype(int))
        counts = np.bincount(np.concatenate([feed.train[index] for index in picked]), minlength=len(bias)) + 1
        bias.data.copy_(torch.from_numpy(np.log(counts) - np.log(counts).mean()))
    if not steps:
        return

    for weight in model.parameters():
        weight.requires_grad_(id(weight) not in old)
    # Only the head has gradients and optimizer state, so there is nothing worth sharding.
    engine = Engine(MaskedLanguageModel(model), settings.model_copy(update={"zero_stage": 0}), feed.accumulation, world)
    with console.progress("new head", steps, "steps") as advance:
        for step in range(1, steps + 1):
            # These are the batches after the run's last, so that the run does not open on text just seen.
            batch = feed.step(settings.steps + step)
            seed_dropout(seed, settings.steps + step, world.rank)
            engine.step(batch.micro_batches, settings.head_learning_rate * rate_factor(step, steps, settings.warmup))
            advance(1, batch.tokens)
    engine.close()
    model.requires_grad_(True)
