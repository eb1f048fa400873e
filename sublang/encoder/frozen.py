"""Lower layers that do not learn. In fine-tuning, a text then needs to pass through them only once."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sublang.encoder.batch import Batch, pack
from sublang.encoder.compiling import call_eagerly
from sublang.encoder.families import FAMILIES, Embedded, through_layers
from sublang.encoder.forward import Encoder
from sublang.encoder.load import depths_of
from sublang.encoder.row import Row
from sublang.errors import SublangError

KEPT_BYTES = 2**30  # of states; a row that comes after these is computed each time


def check_freezing(key: str, layers: int | None, name: str, config: Any) -> None:
    if layers and config.is_encoder_decoder:
        raise SublangError(f"{key}: {name} has a decoder too, so none can be frozen. Remove it.")
    if layers and layers >= config.num_hidden_layers:
        raise SublangError(f"{key}: {name} has {config.num_hidden_layers} layers, so none would learn. Lower it.")


def freeze(model: Any, layers: int) -> None:
    """With the embeddings frozen too, the backward pass ends at the lowest layer that learns."""
    for name, depth in depths_of(model).items():
        model.get_parameter(name).requires_grad_(depth > layers)


class KeptStates:
    """Stands in for `Encoder.hidden` on the fast forward, and keeps what the frozen layers make of each row.

    Those layers therefore have no dropout.
    """

    def __init__(self, encoder: Encoder, frozen_layers: int) -> None:
        self._encoder = encoder
        self._body = encoder.model.base_model
        self._family = FAMILIES[self._body.config.model_type]
        self._frozen_layers = frozen_layers
        self._kept: dict[bytes, torch.Tensor] = {}
        self._room = KEPT_BYTES

    def __call__(self, batch: Batch) -> torch.Tensor:
        embedded = replace(self._family.embed(self._body, batch), hidden=self._lower_states(batch))
        upper = range(self._frozen_layers, len(embedded.layers))
        return self._family.finish(self._body, self._through(upper, batch, embedded))

    def _lower_states(self, batch: Batch) -> torch.Tensor:
        """What the highest frozen layer gives, [tokens, hidden]."""
        tokens = torch.stack([batch.ids, batch.types], dim=1).cpu()
        rows = [row.numpy() for row in tokens.split(batch.lengths.tolist())]
        keys = [row.tobytes() for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._kept}
        computed = self._computed(list(new.values()), batch.ids.device) if new else ()
        found = dict(zip(new, computed, strict=True))
        self._room -= sum(states.nbytes for states in computed)
        if self._room >= 0:
            self._kept |= found
        return torch.cat([found[key] if key in found else self._kept[key] for key in keys])

    @torch.no_grad()
    def _computed(self, rows: list[np.ndarray], device: torch.device) -> tuple[torch.Tensor, ...]:
        """Each row is [tokens, 2]: the ids and the types."""
        batch = pack([Row(row[:, 0], read=np.arange(0), types=row[:, 1]) for row in rows], device)
        was_training = self._encoder.training
        self._encoder.eval()
        hidden = self._through(range(self._frozen_layers), batch, self._family.embed(self._body, batch))
        self._encoder.train(was_training)
        return hidden.split(batch.lengths.tolist())

    def _through(self, numbers: range, batch: Batch, embedded: Embedded) -> torch.Tensor:
        return through_layers(self._body, batch, embedded, numbers, call_eagerly, call_eagerly)
