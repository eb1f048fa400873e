import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sublang.config.recipe import Finetune, Pretrain
from sublang.encoder.device import autocast
from sublang.encoder.load import load_model
from sublang.finetune.training.workers import gpu_bytes
from sublang.pretrain.engine import memory
from sublang.pretrain.engine.memory import Footprint, measure, sample_batch
from sublang.pretrain.objectives import cross_entropy
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.storage.models import find_model
from tests import tiny

CPU = torch.device("cpu")


@given(targets=st.integers(1, 40), dtype=st.sampled_from([torch.float32, torch.bfloat16]), seed=st.integers(0, 99))
def test_cross_entropy_in_chunks_equals_torchs(targets, dtype, seed):
    torch.manual_seed(seed)
    logits = (torch.randn(targets, 100_000) * 3).to(dtype).requires_grad_()
    labels = torch.randint(100_000, (targets,)).masked_fill(torch.rand(targets) < 0.2, cross_entropy.IGNORED)
    expected = torch.nn.functional.cross_entropy(logits.float(), labels, reduction="sum")
    found = cross_entropy.summed_cross_entropy(logits.clone(), labels)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss * 3, logits) for loss in (found, expected)))


@given(gigabytes=st.floats(1, 200), stage=st.integers(0, 3), ranks=st.sampled_from([1, 8]))
def test_the_micro_batch_is_the_largest_that_leaves_room(gigabytes, stage, ranks):
    footprint, settings = Footprint(150_000_000, 2e6, "cuda"), Pretrain(zero_stage=stage, max_length=512)
    tokens = footprint.tokens_within(gigabytes * 1e9, settings, ranks)

    def fits(count):
        return footprint.fixed_bytes(settings, ranks) + count * 2e6 <= 0.7 * gigabytes * 1e9

    assert fits(tokens) or tokens == 512
    assert not fits(2 * tokens) or tokens == 131_072


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("family", ["bert", "modernbert"])
@pytest.mark.slow
def test_one_sequence_foretells_the_memory_of_many(model_of, family, precision):
    model = load_model(find_model(str(model_of(family))), "mlm", 0).model
    objective, settings = MaskedLanguageModel(model), Pretrain(max_length=64, precision=precision)
    foretold, micro = measure(objective, settings, CPU).token_bytes * 1024, sample_batch(objective, settings, 1024, CPU)
    with torch.profiler.profile(profile_memory=True) as profile, autocast(CPU, precision):
        loss = objective(micro)
    assert loss.requires_grad
    assert sum(event.self_cpu_memory_usage for event in profile.events()) == pytest.approx(foretold, rel=0.15)
    assert (
        family == "bert" or measure(MaskedLanguageModel(model, True), settings, CPU).token_bytes * 1024 < 0.6 * foretold
    )


@pytest.mark.slow
def test_a_small_device_gets_more_passes_and_the_same_losses(workdir, cli, bert, monkeypatch):
    recipe, passes = tiny.write_recipe(workdir, bert, {"dropout": 0}), []
    forward = MaskedLanguageModel.forward
    monkeypatch.setattr(MaskedLanguageModel, "forward", lambda *given: passes.append(1) or forward(*given))
    cli("run", recipe, "--until", "pretrain", "--out", "large")
    few = len(passes)
    monkeypatch.setattr(memory, "capacity_of", lambda device: 1e6)
    cli("run", recipe, "--until", "pretrain", "--out", "small")
    assert len(passes) - few > 2 * few
    assert tiny.curve(workdir / "small", "loss") == pytest.approx(tiny.curve(workdir / "large", "loss"), rel=1e-5)
    flops = [
        np.divide(*(tiny.curve(workdir / out, f"{what}_per_second") for what in ("flops", "tokens")))
        for out in ("small", "large")
    ]
    assert len(flops[0]) == 4 and flops[0] == pytest.approx(flops[1], rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("head", "vocabulary"), [("mlm", 20_000), ("token", 300)])
def test_debertas_memory_is_not_underestimated(tmp_path, head, vocabulary):
    """It keeps every attention score, and its MLM head gives logits at every position."""
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 2, "max_position_embeddings": 512}
    attention = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    files = find_model(str(tiny.save_model(tmp_path, "deberta-v2", vocab_size=vocabulary, **sizes, **attention)))
    objective, settings = MaskedLanguageModel(load_model(files, "mlm", 0).model), Pretrain(precision="fp32")
    foretold = measure(objective, settings, CPU).token_bytes * 1024
    if head == "token":
        foretold = gpu_bytes(files, Finetune(batch_size=4)) - gpu_bytes(files, Finetune(batch_size=2))

    def peak(tokens):
        objective.zero_grad()
        with torch.profiler.profile(profile_memory=True) as profile:
            objective(sample_batch(objective, settings, tokens, CPU)).backward()
        events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
        return np.cumsum([event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]).max()

    assert 0.9 < foretold / (peak(2048) - peak(1024)) < 1.6
