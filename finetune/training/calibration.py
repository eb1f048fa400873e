"""Calibrates a model's probabilities on dev, by temperature or Platt scaling.

The result is folded into the output layer, so that transformers and every export give the same probabilities.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sublang.finetune.tasks.task import Outputs, Task

# The spread of a normal prior on the scale's logarithm and on the shift. Without it, a dev set with no error would
# push every probability to 0 or 1.
_PRIOR = (0.5, 2.0)


@dataclass(frozen=True)
class Calibration:
    scale: float = 1.0
    shift: float = 0.0

    def of(self, outputs: Sequence[Outputs]) -> list[Outputs]:
        return [[(item, logits * self.scale + self.shift) for item, logits in own] for own in outputs]

    @torch.no_grad()
    def fold_into(self, layer: Any) -> None:
        layer.weight.mul_(self.scale)
        if layer.bias is not None:
            layer.bias.mul_(self.scale).add_(self.shift)


def fit_calibration(task: Task, outputs: Sequence[Outputs]) -> Calibration:
    """Finds the scale and shift of the logits under which the task's own loss, without class weights, is least."""
    from scipy.optimize import minimize

    known = [(item, logits) for own in outputs for item, logits in own if item.targets is not None]
    if not (task.calibration and known):
        return Calibration()
    unweighted, items = copy.copy(task), [item for item, _ in known]
    unweighted.weights = None
    logits = torch.from_numpy(np.concatenate([each for _, each in known])).double()
    targets = torch.from_numpy(np.concatenate([item.targets for item in items if item.targets is not None]))
    shifts = task.calibration == "scale and shift"

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = torch.tensor(point, requires_grad=True)
        loss = unweighted.loss(logits * fitted[0].exp() + fitted[1] * shifts, items, targets)
        total = loss + (fitted / torch.tensor(_PRIOR)).square().sum() / 2
        return float(total.detach()), torch.autograd.grad(total, fitted)[0].numpy()

    scale, shift = minimize(cost, np.zeros(2), jac=True, bounds=[(-3, 3), (-10, 10)], tol=1e-8).x
    return Calibration(float(np.exp(scale)), float(shift))
