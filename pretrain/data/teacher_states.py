"""Keeps a teacher's states on disk, for a run that reads its text several times.

They are computed in fixed blocks of sequences, so they depend neither on the ranks nor on where a run was stopped.
"""

import math
from pathlib import Path

import numpy as np
import torch

from sublang.config.recipe import Pretrain
from sublang.encoder.device import autocast
from sublang.pretrain.data.sampler import Sequences
from sublang.pretrain.engine.world import World
from sublang.pretrain.objectives.teacher import Teacher
from sublang.pretrain.snapshots import save_raw
from sublang.runtime import console, stopping

_FEWEST_PASSES = 1.5
_MOST_BYTES = 8e9
_BLOCK_TOKENS = 16_384
_PASS_TOKENS = 1024


def is_worth_storing(text_tokens: float, teacher: Teacher, settings: Pretrain, device: torch.device) -> bool:
    """A GPU computes the states again faster than a disk gives them back."""
    passes = settings.steps * settings.batch_tokens / text_tokens
    return device.type == "cpu" and passes >= _FEWEST_PASSES and 4 * text_tokens * teacher.width <= _MOST_BYTES


class StoredStates:
    def __init__(self, folder: Path, sequences: Sequences) -> None:
        self._folder = folder
        self._sequences = sequences
        self._starts = np.cumsum(sequences.lengths) - sequences.lengths
        self._block_of = self._starts // _BLOCK_TOKENS
        self._blocks: dict[int, torch.Tensor] = {}

    def fill(self, teacher: Teacher, settings: Pretrain, precision: str, world: World) -> None:
        """Compute the blocks that are missing. The ranks take them in turn."""
        numbers = np.unique(self._block_of).tolist()
        rounds = math.ceil(len(numbers) / world.size)
        has_worked = False
        with (
            stopping.deferred(settings.time_limit_minutes, world.max) as check,
            console.progress("pretrain: the teacher reads the text", rounds, None) as advance,
        ):
            for turn in range(rounds):
                check(timed=has_worked)
                at = turn * world.size + world.rank
                is_missing = at < len(numbers) and not self._path(numbers[at]).exists()
                tokens = self._compute(numbers[at], teacher, precision, world.device) if is_missing else 0
                has_worked |= bool(world.max(is_missing))
                advance(1, tokens)

    def _compute(self, number: int, teacher: Teacher, precision: str, device: torch.device) -> int:
        members = np.flatnonzero(self._block_of == number)
        passes = self._starts[members] // _PASS_TOKENS
        parts = []
        for part in np.split(members, np.flatnonzero(np.diff(passes)) + 1):
            with autocast(device, precision):
                parts.append(teacher.states(teacher.read(list(map(self._sequences.passage, part)), device)))
        states = torch.cat(parts)
        save_raw({"states": states.bfloat16() if precision == "bf16" else states}, self._path(number))
        return len(states)

    def of(self, indices: np.ndarray) -> torch.Tensor:
        """The states of these sequences, [tokens, width]."""
        rows = []
        for index in indices:
            number = self._block_of[index]
            if number not in self._blocks:
                self._blocks[number] = torch.load(self._path(number), mmap=True, weights_only=True)["states"]
            first = self._starts[index] - self._starts[np.searchsorted(self._block_of, number)]
            rows.append(self._blocks[number][first : first + self._sequences.lengths[index]])
        return torch.cat(rows).float()

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.pt"
