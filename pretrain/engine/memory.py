"""What training needs of a device's memory, and the largest micro-batch that fits it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import psutil
import torch

from sublang.config.recipe import Pretrain
from sublang.encoder.device import autocast, pick_precision
from sublang.encoder.forward import Encoder
from sublang.pretrain.data.masking import Masked
from sublang.pretrain.engine.world import World
from sublang.pretrain.objectives.objective import MicroBatch, Objective, collate

# The rest is for the libraries, ZeRO's buckets, the backward pass and the gaps between allocations.
_USABLE = 0.7
_MOST_TOKENS = {"cpu": 4096, "cuda": 131_072}  # a larger pass is no faster


@dataclass(frozen=True)
class Footprint:
    parameters: int
    token_bytes: float  # of activations, for each token of a micro-batch
    device: str
    half: bool = False  # in mixed precision, a pass holds a 16-bit copy of the weights
    teacher_bytes: int = 0  # every rank has all its weights

    def fixed_bytes(self, settings: Pretrain, ranks: int) -> float:
        """The bytes of weights, gradients and optimizer state on one rank's device."""
        stage, offload = settings.zero_stage, settings.offload if self.device != "cpu" else "none"
        weights = 0 if offload == "parameters" else 4 / ranks if stage == 3 else 4
        gradients = 4 if stage < 2 else 0 if offload != "none" else 4 / ranks
        # Adam's two moments, and where ZeRO keeps one, a copy of the weights for it to update.
        optimizer = 0 if offload != "none" else 8 if stage == 0 or (ranks == 1 and stage < 3) else 12 / ranks
        return self.parameters * (weights + gradients + optimizer + 2 * self.half) + self.teacher_bytes

    def tokens_within(self, capacity: float, settings: Pretrain, ranks: int) -> int:
        """The largest micro-batch that fits `capacity` bytes: a power of two, and at least one sequence."""
        room = (_USABLE * capacity - self.fixed_bytes(settings, ranks)) / self.token_bytes
        return max(min(2 ** int(np.log2(max(room, 1))), _MOST_TOKENS[self.device]), settings.max_length)


def sample_batch(objective: Objective, settings: Pretrain, tokens: int, device: torch.device) -> MicroBatch:
    """Full sequences of random tokens, with as many targets as the run will have at most."""
    length, share = settings.max_length, objective.target_share(settings)
    targets, size = np.arange(1, max(2, round(length * share))), objective.models[""].config.vocab_size
    ids = np.random.default_rng(0).integers(size, size=(max(1, tokens // length), length))
    return collate([Masked(row, targets, row[targets]) for row in ids], ids[0], device)


def measure(objective: Objective, settings: Pretrain, device: torch.device) -> Footprint:
    """Measure the activations that one sequence saves for backward, in the run's precision, before sharding."""
    precision = pick_precision(settings.precision, device, "pretrain.precision")
    micro = sample_batch(objective.to(device).train(), settings, 0, device)
    short = sample_batch(objective, settings.model_copy(update={"max_length": 4}), 0, device)

    def kept_bytes() -> float:
        with autocast(device, precision):
            # Autocast keeps its copies of the weights until the block ends, so the second pass finds them made.
            fixed = _saved_storages(objective, short) | _by_address(objective.parameters())
            return sum(each.nbytes() for at, each in _saved_storages(objective, micro).items() if at not in fixed)

    kept = kept_bytes()
    if encoders := [each for each in objective.modules() if isinstance(each, Encoder) and each.recompute]:
        # Recomputing holds one layer's activations at a time. The last layer's are too few to count.
        for encoder in encoders:
            encoder.recompute = False
        kept += (kept_bytes() - kept) / max(encoders[0].model.config.num_hidden_layers - 1, 1)
        for encoder in encoders:
            encoder.recompute = True
    is_stock = any(isinstance(module, Encoder) and not module.fast for module in objective.modules())
    if is_stock and objective.predicts_tokens:
        # The stock forward makes logits at every position. None is saved, but all are held at once.
        kept += 4 * objective.models[""].config.vocab_size * settings.max_length
    parameters = sum(each.numel() for each in objective.parameters())
    teacher_bytes = objective.teacher.weight_bytes if objective.teacher else 0
    return Footprint(parameters, kept / settings.max_length, device.type, precision in ("bf16", "fp16"), teacher_bytes)


def _saved_storages(objective: Objective, micro: MicroBatch) -> dict[int, torch.UntypedStorage]:
    saved: list[torch.Tensor] = []

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        saved.append(tensor.detach())
        return saved[-1]

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        objective(micro)
    storages = _by_address(saved)
    saved.clear()  # autocast's copies hold on to the hook
    return storages


def _by_address(tensors: Iterable[torch.Tensor]) -> dict[int, torch.UntypedStorage]:
    return {each.untyped_storage().data_ptr(): each.untyped_storage() for each in tensors}


def capacity_of(device: torch.device) -> float:
    """A rank's total memory. What is free would vary, and a resumed run should split its batches as before."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total / int(os.environ.get("LOCAL_SIZE", 1))


def with_micro_batch(objective: Objective, settings: Pretrain, world: World) -> Pretrain:
    """Choose `micro_batch_tokens` if the recipe leaves it unset. All ranks get the smallest rank's choice."""
    if settings.micro_batch_tokens:
        return settings
    own = measure(objective, settings, world.device).tokens_within(capacity_of(world.device), settings, world.size)
    return settings.model_copy(update={"micro_batch_tokens": -world.max(-own)})
