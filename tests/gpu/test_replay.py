"""Replayed training passes, against the same passes launched kernel by kernel."""

import gc
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sublang.encoder import attention, replay
from sublang.encoder.batch import pack
from sublang.encoder.device import autocast
from sublang.encoder.forward import Encoder
from sublang.encoder.replay import Replays, recorded_shape
from tests import tiny
from tests.encoder.stock import load, random_rows
from tests.gpu.cases import DEVICE, cases, distance, needs_gpu

pytestmark = pytest.mark.gpu

# A larger shape drops the first recording. Then come one with no filler, one with many rows, and the larger again.
BATCHES = [(120, 17, 31), (120, 110, 64, 12), (9, 40), (128, 128), (6,) * 40, (100, 100, 100)]


def one_pass(encoder, replays, rows, precision="bf16"):
    with autocast(DEVICE, precision):
        logits = encoder(pack(rows, DEVICE), replays).float()
    logits.backward(torch.randn(logits.shape, generator=torch.Generator().manual_seed(0)).to(DEVICE))
    return logits.detach()


def gradients(encoder):
    return [weight.grad for weight in encoder.parameters() if weight.grad is not None]


@cases(
    ("family", "head", "precision"),
    [
        *product(tiny.FAST_FAMILIES, ["token", "sequence"], ["bf16"]),
        ("bert", "embedding", "bf16"),
        ("bert", "span", "fp16"),
    ],
    [("modernbert", "token", "bf16"), ("bert", "sequence", "fp16"), ("roberta", "embedding", "bf16")],
)
def test_replays_follow_changing_batches_and_weights(wide, family, head, precision):
    plain, replayed = (Encoder(load(wide(family), head)).train() for _ in range(2))
    replays = Replays(replayed)
    for lengths in BATCHES:
        rows = random_rows(head, lengths)
        expected = one_pass(plain, None, rows, precision)
        assert distance([one_pass(replayed, replays, rows, precision)], [expected]) < 0.03
        assert distance(gradients(replayed), gradients(plain)) < 0.05
        for weight, twin in zip(plain.parameters(), replayed.parameters(), strict=True):
            twin.data.copy_(weight.data.add_(0.02 * torch.randn_like(weight)))
            weight.grad = twin.grad = None
    assert set(replays.recordings) == {(256, 32), (512, 32), (256, 64)}


@pytest.mark.parametrize(("most_tokens", "recorded"), [(512, 3), (256, 0)])
def test_gradients_add_up_over_passes_and_one_too_large_ends_the_replays(wide, monkeypatch, most_tokens, recorded):
    monkeypatch.setattr(replay, "MOST_TOKENS", most_tokens)
    plain, replayed = (Encoder(load(wide("bert"), "token")).train() for _ in range(2))
    replays = Replays(replayed)
    for lengths in BATCHES[:5]:
        one_pass(plain, None, random_rows("token", lengths))
        one_pass(replayed, replays, random_rows("token", lengths))
    assert len(replays.recordings) == recorded
    assert distance(gradients(replayed), gradients(plain)) < 0.05


@needs_gpu
def test_recordings_of_growing_shapes_hold_little_more_memory_than_one_pass(wide):
    def reserved_by(replays, counts):
        for count in counts:
            one_pass(encoder, replays, random_rows("token", (128,) * count))
            encoder.zero_grad()
        return torch.cuda.memory_reserved() - before

    encoder = Encoder(load(wide("bert", intermediate_size=4096, num_hidden_layers=4), "token")).train()
    gc.collect()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    plain = reserved_by(None, [64])
    assert reserved_by(Replays(encoder), [20, 24, 32, 40, 48, 56, 64, 56, 32]) < 1.5 * plain


@pytest.mark.parametrize("place", ["attention.self.dropout", "output.dropout"])
def test_each_replay_drops_afresh_and_the_seed_decides_what(wide, place):
    encoder = Encoder(load(wide("bert"), "token")).train()
    for name, module in encoder.named_modules():
        if name.endswith(place):
            module.p = 0.3
    replays, rows = Replays(encoder), random_rows("token")
    one_pass(encoder, replays, rows)
    torch.manual_seed(1)
    first, second = (one_pass(encoder, replays, rows) for _ in range(2))
    torch.manual_seed(1)
    assert torch.equal(one_pass(encoder, replays, rows), first)
    assert distance([second], [first]) > 0.02 and replays.recordings


def test_a_backward_pass_after_another_forward_is_refused(wide):
    encoder = Encoder(load(wide("bert"), "token")).train()
    replays = Replays(encoder)
    with autocast(DEVICE, "bf16"):
        earlier, _ = (encoder(pack(random_rows("token"), DEVICE), replays) for _ in range(2))
    with pytest.raises(RuntimeError, match="overwritten"):
        earlier.sum().backward()


def test_without_flash_attention_nothing_is_replayed(wide, monkeypatch):
    monkeypatch.setattr(attention, "passes_check", lambda *_: False)
    encoder = Encoder(load(wide("bert"), "token")).train()
    replays = Replays(encoder)
    for lengths in BATCHES[:3]:
        rows = random_rows("token", lengths)
        assert torch.equal(one_pass(encoder, replays, rows), one_pass(encoder, None, rows))
    assert not replays.recordings


@given(st.lists(st.integers(1, 512), min_size=1, max_size=80))
def test_a_recorded_shape_has_room_for_the_batch_and_little_more(lengths):
    tokens, rows = recorded_shape(np.array(lengths))
    assert sum(lengths) <= tokens < max(sum(lengths) + 256, 1.25 * sum(lengths))
    assert rows > len(lengths)
