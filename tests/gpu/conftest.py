"""These tests take the GPU if there is one. On a CPU they rehearse fewer cases, with a loop for FlashAttention.

In place of a CUDA graph's replay, the CPU calls the recorded function again.
"""

import os
from functools import cache

import pytest

from sublang.encoder import alignment, attention, replay
from sublang.encoder.attention.varlen import Varlen, passes_check
from tests import tiny
from tests.encoder import flash
from tests.gpu.cases import DEVICE, ON_GPU


@pytest.fixture(autouse=True)
def _device(monkeypatch):
    if os.environ.get("SUBLANG_TEST_GPU") and not ON_GPU:
        pytest.exit("torch finds no GPU. To rehearse on the CPU, run `make test-gpu SMALL=1`.", 1)
    monkeypatch.setattr(alignment, "FEWEST_ROWS", {DEVICE.type: 2})
    if ON_GPU:
        yield
        return
    monkeypatch.setattr(attention, "VARLEN_DEVICES", {"cpu"})
    monkeypatch.setattr(replay, "REPLAY_DEVICES", {"cpu"})
    monkeypatch.setattr(replay, "_record", lambda launch, _: launch)
    # On a CPU, fp16 is refused only for being slow.
    for module in ("pretrain.engine.zero", "finetune.training.steps"):
        monkeypatch.setattr(f"sublang.{module}.pick_precision", lambda wanted, *_: wanted)
    with flash.on_cpu():
        yield
    passes_check.cache_clear()


@pytest.fixture
def packed_calls(monkeypatch):
    """The dropout rate of each call of FlashAttention from a model."""
    rates, real = [], Varlen.__call__

    class Counted(Varlen):
        def __call__(self, query, key, value, rate):
            rates.append(rate)
            return real(self, query, key, value, rate)

    monkeypatch.setattr(attention, "Varlen", Counted)
    return rates


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """A small model's folder, by family. Its heads are 64 wide, as real ones are."""

    def save(family, **overrides):
        sizes = {"dim": 128, "n_heads": 2} if family == "distilbert" else {"hidden_size": 128, "num_attention_heads": 2}
        sizes = {} if family in ("xlnet", "gpt2", "t5", "bart") else sizes | {"initializer_range": 0.06}
        return tiny.save_model(tmp_path_factory.mktemp(family), family, **sizes, **overrides)

    return cache(save)
