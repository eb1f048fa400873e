"""The start-up check of the fast forward, and its switch."""

import pytest
import torch

from sublang.encoder import families, parity
from sublang.encoder.batch import pack
from sublang.encoder.forward import Encoder
from tests.encoder.stock import DEVICE, load, random_rows, stock_logits


@pytest.fixture(autouse=True)
def _no_verdicts(monkeypatch):
    monkeypatch.setattr(parity, "_verdicts", {})


def assert_stock(encoder):
    rows = random_rows("mlm")
    assert not encoder.fast
    torch.testing.assert_close(encoder(pack(rows, DEVICE)), stock_logits(encoder.model, rows), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "name", "changed", "words"),
    [
        ("modernbert", "windows_of", lambda config: [None] * config.num_hidden_layers, "its output is off by"),
        ("modernbert", "rotated_parts", lambda fused, *_: fused.unbind(1), "its output is off by"),
        ("bert", "_at", lambda values, _: values.renamed, "has no attribute 'renamed'"),
    ],
)
def test_a_forward_that_no_longer_matches_gives_way_with_one_warning(
    model_of, monkeypatch, capsys, family, name, changed, words
):
    monkeypatch.setattr(families, name, changed)
    for _ in range(2):
        assert_stock(Encoder(load(model_of(family))))
    assert capsys.readouterr().err.count(words) == 1


def test_electras_discriminator_has_both_forwards(model_of, monkeypatch):
    """Its logits have two dimensions, like those of a head over whole sequences."""
    batch, model = pack(random_rows("token"), DEVICE), load(model_of("electra"), "discriminator")
    fast = Encoder(model)
    assert fast.fast
    monkeypatch.setenv("SUBLANG_FAST_FORWARD", "0")
    torch.testing.assert_close(Encoder(model)(batch), fast(batch), atol=2e-5, rtol=1e-4)


def test_the_check_leaves_the_mode_and_the_random_numbers_alone(bert):
    model = load(bert, dropout=0.5).train()
    state = torch.get_rng_state()
    assert Encoder(model).fast
    assert all(each.training for each in model.modules()) and torch.get_rng_state().equal(state)


def test_the_fast_forward_can_be_switched_off(bert, monkeypatch, capsys):
    monkeypatch.setenv("SUBLANG_FAST_FORWARD", "0")
    assert_stock(Encoder(load(bert)))
    assert not capsys.readouterr().err
