"""One task model while it is trained: its optimizer steps, and the weights that stand for its last epochs."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from sublang.config.finetuning import AVERAGED_FROM
from sublang.config.recipe import Finetune
from sublang.encoder.batch import on_device
from sublang.encoder.device import pick_device, pick_precision
from sublang.encoder.forward import Encoder
from sublang.encoder.frozen import KeptStates, check_freezing, freeze
from sublang.encoder.load import depths_of
from sublang.encoder.optimizer import adamw, set_rate
from sublang.encoder.replay import Replays, can_replay
from sublang.finetune.runner import Runner
from sublang.finetune.tasks.task import Item, Task
from sublang.finetune.training.auxiliary import MaskedLoss
from sublang.finetune.training.embeddings import UsedRows
from sublang.finetune.training.preparation import Prepared, start_model

MAX_GRAD_NORM = 1.0
Weights = dict[str, torch.Tensor]


class Training:
    """A model with a new head. `ids` are all the tokens that it will be trained on."""

    def __init__(self, data: Prepared, settings: Finetune, seed: int, ids: np.ndarray) -> None:
        device, self._settings = pick_device(), settings
        torch.manual_seed(seed)
        self.model, self.output_layer, self.task = start_model(data, settings, device)
        self.runner = _runner(self.model, settings, device)
        self._scaler = torch.GradScaler(device.type, enabled=self.runner.precision == "fp16")
        weight = settings.mlm_weight
        self._masked_loss = MaskedLoss(data, self.model, self.runner, weight, seed) if weight else None
        self._rows = UsedRows(self.model, ids)
        self._recent: deque[Weights] = deque(maxlen=1)

    def start_phase(self, epochs: int) -> None:
        """Starts a new optimizer, and forgets the earlier epochs' weights."""
        factors = layer_factors(self.model, self._settings.layer_decay)
        output = {id(each) for each in self.output_layer.parameters()} if self.output_layer else set()
        factors |= {
            name: self._settings.head_rate for name, each in self.model.named_parameters() if id(each) in output
        }
        self._optimizer = adamw(self.model, self._settings.weight_decay, factors)
        self._weights = list(self.model.parameters())
        self.runner.encoder.train()
        self._embedding_factor = min(factors.values(), default=1.0) if self._settings.layer_decay < 1 else 1.0
        self._recent = deque(maxlen=averaged_epochs(self._settings, epochs))

    def step(self, task: Task, batch: Sequence[Item], rate: float) -> torch.Tensor:
        """Updates the weights by the batch's mean loss, and returns that loss."""
        if not self.runner.encoder.training:  # switching visits every module
            self.runner.encoder.train()
        set_rate(self._optimizer, rate)
        loss = _backward(self.runner, task, batch, self._scaler)
        if self._masked_loss:
            self._masked_loss.backward(batch, self._scaler)
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._weights, MAX_GRAD_NORM, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        self._rows.decay(1 - rate * self._embedding_factor * self._settings.weight_decay)
        return loss

    @contextmanager
    def after_epoch(self) -> Iterator[Callable[[], Weights]]:
        """Within the block the model holds the mean of its last epochs' weights. The yielded function copies them."""
        with self._rows.whole():
            if self._recent.maxlen == 1:
                yield self._copy
                return
            self._recent.append(own := self._copy())
            mean: dict[str, Any] = {
                name: sum(each[name] for each in self._recent) / len(self._recent) if last.is_floating_point() else last
                for name, last in own.items()
            }
            self.model.load_state_dict(mean)
            yield lambda: mean
            self.model.load_state_dict(own)

    def finish(self, weights: Weights) -> None:
        self._rows.release()
        self.model.load_state_dict(weights)

    def _copy(self) -> Weights:
        return {name: each.detach().clone() for name, each in self.model.state_dict().items()}


def _runner(model: Any, settings: Finetune, device: torch.device) -> Runner:
    encoder = Encoder(model)
    precision = pick_precision(settings.precision, device, "finetune.precision")
    if layers := settings.frozen_layers:
        check_freezing("finetune.frozen_layers", layers, "the encoder", model.config)  # it may be a new one
        freeze(model, layers)
        return Runner(encoder, device, precision, body=KeptStates(encoder, layers) if encoder.fast else None)
    return Runner(encoder, device, precision, Replays(encoder) if can_replay(encoder, device, precision) else None)


def averaged_epochs(settings: Finetune, epochs: int) -> int:
    """Among many short epochs, dev picks one at a high rate, whose weights are noisy. Few long ones differ too much."""
    return settings.average_epochs or (3 if epochs >= AVERAGED_FROM else 1)


def layer_factors(model: Any, decay: float) -> dict[str, float]:
    """Returns each weight's share of the rate: 1 in the top layer, times `decay` for each layer below."""
    if decay == 1:
        return {}
    depths = depths_of(model)
    top = max(depths.values(), default=0)
    return {name: decay ** (top - depth) for name, depth in depths.items()}


def _on_device(targets: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copies targets to the device: real numbers as fp32, and everything else as int64."""
    if np.issubdtype(targets.dtype, np.floating):
        return torch.from_numpy(targets).to(device, torch.float32)
    return on_device(targets, device)


def _backward(runner: Runner, task: Task, batch: Sequence[Item], scaler: torch.GradScaler) -> torch.Tensor:
    """Accumulate the gradient of the batch's mean loss, and return that loss."""
    targets: list[Any] = [item.targets for item in batch]
    terms, losses = sum(map(len, targets)), []
    for numbers in [range(len(batch))] if task.couples_batch else runner.passes([item.tokens for item in batch]):
        items = [batch[number] for number in numbers]
        wanted = _on_device(np.concatenate([targets[number] for number in numbers]), runner.device)
        loss = task.loss(runner.logits(items), items, wanted) / terms
        scaler.scale(loss).backward()
        losses.append(loss.detach())
    return torch.stack(losses).sum()
