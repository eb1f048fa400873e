"""Notices a fine-tune that has collapsed: its loss is not finite, or its outputs no longer depend on its input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sublang.finetune.tasks.task import Outputs

# Until this many steps, a sound model's outputs may be alike too: its head starts near zero.
_PATIENT_STEPS = 100
_FLAT = 0.02  # the standard deviation of a logit over dev, below which the input makes no difference
_VARIED = 0.1  # and that above which it clearly does


class Collapsed(Exception):
    def __init__(self, sign: str, step: int) -> None:
        super().__init__(sign)
        self.step = step


@dataclass
class CollapseWatch:
    """Raises `Collapsed`, if it is active."""

    active: bool
    _steps: int = 0
    _has_varied: bool = False

    def check_loss(self, loss: float, epoch: int, step: int) -> None:
        if self.active and not math.isfinite(loss):
            raise Collapsed(f"the loss became {loss} in epoch {epoch}", step)

    def check_outputs(self, outputs: Sequence[Outputs], epoch: int, step: int, new_steps: int) -> None:
        self._steps += new_steps
        deviation = spread(outputs)
        if self.active and deviation < _FLAT and (self._has_varied or self._steps >= _PATIENT_STEPS):
            raise Collapsed(f"after epoch {epoch} it gives all of dev the same output", step)
        self._has_varied |= deviation > _VARIED


def spread(outputs: Sequence[Outputs]) -> float:
    """Returns the standard deviation of the logit that varies most, or infinity if there is too little to compare."""
    logits = np.concatenate([each for own in outputs for _, each in own])
    # The same input gives the same output in any model.
    distinct = {row.ids.tobytes() for own in outputs for item, _ in own for row in item.rows}
    return float(logits.std(0).max()) if len(distinct) >= 5 else math.inf
