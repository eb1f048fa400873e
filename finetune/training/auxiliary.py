"""The masked-language-model loss, kept on while a task is learnt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sublang.encoder.batch import on_device
from sublang.encoder.forward import Encoder
from sublang.encoder.load import load_model
from sublang.errors import SublangError
from sublang.finetune.runner import Runner
from sublang.finetune.tasks.task import Item
from sublang.finetune.training.preparation import Prepared

MASK_RATE = 0.15


class MaskedLoss:
    """Predicts masked tokens of each batch's text through a task model's encoder.

    The MLM head stays as pretraining left it, with its own copy of the embeddings, so only the encoder learns from it.
    """

    def __init__(self, data: Prepared, task_model: Any, runner: Runner, weight: float, seed: int) -> None:
        self._vocabulary, self._weight, self._random = data.task.vocabulary, weight, np.random.default_rng([seed, 0])
        with torch.random.fork_rng([]):  # so that the task's dropout does not depend on this
            loaded = load_model(data.model, "mlm", self._vocabulary.size)
            if loaded.new or self._vocabulary.mask_id is None:
                raise SublangError(
                    f"finetune.mlm_weight: {data.model.name} has no trained MLM head. Set it to 0, or use a model "
                    "that has one, such as DistilBERT."
                )
            encoder = Encoder(loaded.model.requires_grad_(False).to(runner.device))
        setattr(loaded.model, loaded.model.base_model_prefix, task_model.base_model)
        self._runner = replace(runner, encoder=encoder.eval())

    def backward(self, batch: Sequence[Item], scaler: torch.GradScaler) -> None:
        """Adds the gradient of the weighted mean loss. The encoder stays in the mode that its task model is in."""
        items = [masked for item in batch if (masked := self._masked(item)).reads]
        for numbers in self._runner.passes([item.tokens for item in items]) if items else ():
            chosen = [items[number] for number in numbers]
            targets: list[Any] = [item.targets for item in chosen]
            wanted = on_device(np.concatenate(targets), self._runner.device)
            loss = torch.nn.functional.cross_entropy(self._runner.logits(chosen), wanted, reduction="sum")
            scaler.scale(self._weight * loss / sum(item.reads for item in items)).backward()

    def _masked(self, item: Item) -> Item:
        rows, targets = [], [np.zeros(0, np.int64)]
        for row in item.rows:
            hidden = (self._random.random(len(row.ids)) < MASK_RATE) & ~self._vocabulary.special[row.ids]
            if hidden.any():
                ids = np.where(hidden, self._vocabulary.mask_id or 0, row.ids)
                rows.append(replace(row, ids=ids, read=np.flatnonzero(hidden)))
                targets.append(row.ids[hidden])
        return Item(item.example, tuple(rows), np.concatenate(targets))
