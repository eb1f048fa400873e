"""What training needs of a device's memory, and the largest micro-batch that fits it."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import torch

from sublang.domains.recipe import Pretrain
from sublang.pretrain.masking import Masked
from sublang.pretrain.objectives.mlm import MaskedLanguageModel, MicroBatch, collate
from sublang.pretrain.world import World

# The rest is for the libraries, ZeRO's buckets, the backward pass and the gaps between allocations.
_USABLE = 0.7
_ENOUGH_TOKENS = {"cpu": 4096, "cuda": 65_536}  # a larger pass is no faster


@dataclass(frozen=True)
class Footprint:
    parameters: int
    token_bytes: float  # of activations, for each token of a micro-batch
    device: str

    def fixed_bytes(self, settings: Pretrain, ranks: int) -> float:
        """Weights, gradients and optimizer state, on one rank's device."""
        stage, offload = settings.zero_stage, settings.offload if self.device != "cpu" else "none"
        weights = 0 if offload == "parameters" else 4 / ranks if stage == 3 else 4
        gradients = 4 if stage < 2 else 0 if offload != "none" else 4 / ranks
        # Adam's two moments, and where ZeRO keeps one, a copy of the weights for it to update.
        optimizer = 0 if offload != "none" else 8 if stage == 0 or (ranks == 1 and stage < 3) else 12 / ranks
        return self.parameters * (weights + gradients + optimizer)

    def tokens_within(self, capacity: float, settings: Pretrain, ranks: int) -> int:
        """The largest power of two that is worth having and fits `capacity` bytes, but at least one sequence."""
        room = (_USABLE * capacity - self.fixed_bytes(settings, ranks)) / self.token_bytes
        return max(min(2 ** int(np.log2(max(room, 1))), _ENOUGH_TOKENS[self.device]), settings.max_length)


def sample_batch(model: Any, settings: Pretrain, tokens: int, device: torch.device) -> MicroBatch:
    """Full sequences of random tokens, with the usual share of targets."""
    length = settings.max_length
    targets = np.arange(max(1, round(length * settings.mask_rate)))
    ids = np.random.default_rng(0).integers(model.config.vocab_size, size=(max(1, tokens // length), length))
    return collate([Masked(row, targets, row[targets]) for row in ids], ids[0], device)


def measure(model: Any, settings: Pretrain, device: torch.device) -> Footprint:
    """From what one sequence's forward pass keeps for the backward one, in fp32. Call it before sharding."""
    objective, sizes = MaskedLanguageModel(model).to(device).train(), dict[int, int]()

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    micro, config = sample_batch(model, settings, 0, device), model.config
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        objective(micro)
    weights = {each.untyped_storage().data_ptr() for each in objective.parameters()}
    kept: float = sum(size for address, size in sizes.items() if address not in weights)
    if settings.activation_checkpointing and objective.encoder.fast:
        # The logits, each layer's input, and one layer whole. The last layer is next to nothing.
        logits, layers = 4 * micro.targets * config.vocab_size, config.num_hidden_layers
        kept = logits + 4 * config.hidden_size * layers * settings.max_length + (kept - logits) / max(layers - 1, 1)
    return Footprint(sum(each.numel() for each in model.parameters()), kept / settings.max_length, device.type)


def capacity_of(device: torch.device) -> float:
    """All of its memory, not what is free just now, so that a resumed run splits its batches as before."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total / int(os.environ.get("LOCAL_SIZE", 1))


def with_micro_batch(model: Any, settings: Pretrain, world: World) -> Pretrain:
    """Settle `micro_batch_tokens: null`, alike on all ranks."""
    if settings.micro_batch_tokens:
        return settings
    own = measure(model, settings, world.device).tokens_within(capacity_of(world.device), settings, world.size)
    return settings.model_copy(update={"micro_batch_tokens": -world.highest(-own)})
