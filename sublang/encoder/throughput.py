"""How fast an encoder reads, by which a student is compared with its teacher."""

import time
from typing import Any

import numpy as np
import torch

from sublang.encoder.batch import Row, pack
from sublang.encoder.device import autocast, computing_in
from sublang.encoder.forward import Encoder

_ROW_TOKENS = 64
_ROWS = {"cpu": 32, "cuda": 256}
_SECONDS = 1.0


@torch.no_grad()
def tokens_per_second(model: Any, device: torch.device, precision: str) -> float:
    """Time forward passes over random tokens, after one to warm up."""
    encoder = Encoder(model).to(device).eval()
    length = min(_ROW_TOKENS, model.config.max_position_embeddings // 2)
    ids = np.random.default_rng(0).integers(model.config.vocab_size, size=(_ROWS[device.type], length))
    batch = pack([Row(row, np.arange(length)) for row in ids], device)

    def read() -> None:
        with computing_in(precision), autocast(device, precision):
            encoder.hidden(batch).sum().item()  # waits for the device

    read()
    passes = 0
    began = time.perf_counter()
    while (seconds := time.perf_counter() - began) < _SECONDS:
        read()
        passes += 1
    return passes * ids.size / seconds
