"""A few real steps on random tokens, to learn what training will cost in time and memory."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sublang.domains.recipe import Pretrain
from sublang.pretrain.engine import Engine
from sublang.pretrain.masking import Masked
from sublang.pretrain.objectives.mlm import MaskedLanguageModel, MicroBatch, collate
from sublang.pretrain.world import join

_CPU_TOKENS = 512  # a pass on a CPU is as efficient at this size, and a larger one is not brief
_SECONDS = 5


@dataclass(frozen=True)
class Trial:
    parameters: int
    activation_bytes: float  # for each token of a micro-batch
    token_seconds: float  # forward and backward
    update_seconds: float
    device: str
    precision: str

    def seconds(self, settings: Pretrain, ranks: int) -> float:
        """Of one step. Ranks on a CPU share its cores; the time that they spend talking is not known."""
        sharers = 1 if self.device == "cpu" else ranks
        return self.token_seconds * settings.batch_tokens / sharers + self.update_seconds

    def memory(self, settings: Pretrain, ranks: int) -> float:
        """Bytes on one rank's device, without ZeRO's buckets and the libraries themselves."""
        stage, offload = settings.zero_stage, settings.offload if self.device != "cpu" else "none"
        weights = 0 if offload == "parameters" else 4 / ranks if stage == 3 else 4
        gradients = 4 if stage < 2 else 0 if offload != "none" else 4 / ranks
        # Adam's two moments, and under ZeRO a copy of the weights for it to update.
        optimizer = 8 if stage == 0 else 0 if offload != "none" else 12 / ranks
        tokens = min(settings.micro_batch_tokens, settings.batch_tokens / ranks)
        return self.parameters * (weights + gradients + optimizer) + self.activation_bytes * tokens


def try_out(model: Any, settings: Pretrain, seconds: float = _SECONDS) -> Trial:
    """One step to warm up, then steps of two passes until `seconds` are spent."""
    world, random, length = join(), np.random.default_rng(0), settings.max_length
    tokens = min(
        settings.micro_batch_tokens, settings.batch_tokens, _CPU_TOKENS if world.device.type == "cpu" else 2**31
    )
    targets = np.arange(max(1, round(length * settings.mask_rate)))
    ids = random.integers(model.config.vocab_size, size=(max(1, tokens // length), length))
    micro = collate([Masked(row, targets, row[targets]) for row in ids], ids[0], world.device)
    parameters = sum(each.numel() for each in model.parameters())
    objective = MaskedLanguageModel(model, settings.activation_checkpointing).to(world.device).train()
    # The backward pass starts with the logits' gradient beside all that was kept.
    activations = _kept_bytes(objective, micro) + 8 * micro.targets * model.config.vocab_size

    engine, marks = Engine(objective, settings, 2, world), list[float]()

    def mark() -> None:
        world.barrier()  # waits for the device
        marks.append(time.perf_counter())

    try:
        engine.step([micro, micro], settings.learning_rate)
        while not marks or marks[-1] - marks[0] < seconds:
            engine.step([micro, micro], settings.learning_rate, mark)
            mark()
    finally:
        engine.close()
    first, second = np.median(np.diff(np.reshape(marks, (-1, 3))), axis=0)
    update = max(second - first, 0)
    return Trial(parameters, activations / ids.size, first / ids.size, update, world.device.type, engine.precision)


def _kept_bytes(objective: torch.nn.Module, micro: MicroBatch) -> int:
    """What a forward pass in fp32 keeps for the backward one, the weights aside."""
    sizes: dict[int, int] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        objective(micro)
    weights = {each.untyped_storage().data_ptr() for each in objective.parameters()}
    return sum(size for address, size in sizes.items() if address not in weights)
