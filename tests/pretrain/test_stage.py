"""Pretraining in one process, from the command line."""

import json
import math

import pytest
import torch
import transformers
from safetensors.torch import load_file

from sublang.pretrain.engine import Engine
from tests import tiny


def pretrain(cli, recipe, out, *assignments, status=0):
    flags = [part for assignment in assignments for part in ("--set", assignment)]
    return cli("run", recipe, "--out", out, "--until", "pretrain", *flags, status=status)


@pytest.mark.parametrize("family", [*tiny.FAST_FAMILIES, "albert"])
def test_heldout_loss_falls_and_the_export_loads_in_plain_transformers(cli, workdir, model_of, family):
    recipe = tiny.write_recipe(workdir, model_of(family), {"steps": 12, "learning_rate": 5e-3, "dropout": 0.05})
    said = pretrain(cli, recipe, "run")
    assert said.out == ""
    assert ("stock forward" in said.err) == (family == "albert")
    log, heldout = tiny.log_of(workdir / "run"), tiny.curve(workdir / "run", "heldout_loss")
    assert [row["step"] for row in log] == list(range(13))
    assert log[-1]["tokens"] == pytest.approx(12 * 256, abs=32)
    assert len(heldout) == 5 and heldout[-1] < heldout[0] - 0.2

    model, report = transformers.AutoModelForMaskedLM.from_pretrained(workdir / "run/model", output_loading_info=True)
    assert not any(report.values())
    base = transformers.AutoModelForMaskedLM.from_pretrained(model_of(family))
    assert not model.get_input_embeddings().weight.equal(base.get_input_embeddings().weight)
    assert model.get_output_embeddings().weight is model.get_input_embeddings().weight
    assert model.config.to_diff_dict() == base.config.to_diff_dict()  # the recipe's dropout does not leak into it
    assert transformers.AutoTokenizer.from_pretrained(workdir / "run/model").mask_token


def test_heldout_loss_does_not_depend_on_the_call_or_the_batches(cli, workdir, bert):
    """Pitfall 23. The rate is too small to move a weight, so every measurement is of the same model."""
    recipe = tiny.write_recipe(workdir, bert, {"learning_rate": 1e-20, "steps": 2})
    pretrain(cli, recipe, "whole")
    pretrain(
        cli, recipe, "split", "pretrain.micro_batch_tokens=32", "pretrain.batch_tokens=64", "pretrain.mask_rate=0.4"
    )
    whole, split = (tiny.curve(workdir / name, "heldout_loss") for name in ("whole", "split"))
    assert len(set(whole)) == 1
    assert split == pytest.approx(whole, abs=1e-5)


def test_masks_are_drawn_anew_each_epoch(cli, workdir, bert):
    corpus = tiny.write_jsonl(workdir / "two.jsonl", [{"text": text} for text in tiny.TEXTS[:2]])
    recipe = tiny.write_recipe(workdir, bert, {"learning_rate": 1e-20, "dropout": 0, "max_length": 128})
    pretrain(cli, recipe, "run", f"corpus.sources.0.path={corpus}")
    assert len({round(loss, 4) for loss in tiny.curve(workdir / "run", "loss")}) == 4


def test_a_new_head_is_trained_alone_first(cli, workdir):
    base = tiny.save_model(workdir / "headless", kind="AutoModel")
    recipe = tiny.write_recipe(workdir, base, {"learning_rate": 1e-20, "steps": 1, "head_learning_rate": 1e-2})
    assert "has no MLM head" in pretrain(cli, recipe, "fitted", "pretrain.head_steps=30").err
    pretrain(cli, recipe, "unfitted", "pretrain.head_steps=0")
    fitted, unfitted = (tiny.curve(workdir / name, "heldout_loss")[0] for name in ("fitted", "unfitted"))
    assert fitted < unfitted - 0.1
    # The encoder is untouched, and still has its pooler.
    after, report = transformers.AutoModel.from_pretrained(workdir / "fitted/model", output_loading_info=True)
    assert not report["missing_keys"]
    torch.testing.assert_close(after.state_dict(), load_file(base / "model.safetensors"), atol=1e-12, rtol=0)


@pytest.fixture
def interrupt(monkeypatch):
    """Have Ctrl-C arrive during the given update."""

    def arm(at):
        real, calls = Engine.step, []

        def step(*arguments):
            calls.append(1)
            if len(calls) == at:
                raise KeyboardInterrupt
            return real(*arguments)

        monkeypatch.setattr(Engine, "step", step)

    return arm


@pytest.mark.parametrize("stage", range(4))
def test_the_same_command_resumes_exactly(cli, workdir, bert, interrupt, stage):
    recipe = tiny.write_recipe(workdir, bert, {"steps": 16, "checkpoint_every": 3, "zero_stage": stage})
    pretrain(cli, recipe, "unbroken")
    interrupt(at=12)
    pretrain(cli, recipe, "broken", status=130)
    assert [path.name for path in sorted(workdir.glob("broken/pretrain/checkpoints/*"))] == [
        "step-000000006",
        "step-000000009",
    ]
    assert "resuming after step 9" in pretrain(cli, recipe, "broken").err
    for name in ("step", "tokens", "loss", "heldout_loss"):
        assert tiny.curve(workdir / "broken", name) == tiny.curve(workdir / "unbroken", name)
    weights = [load_file(workdir / name / "model/model.safetensors") for name in ("broken", "unbroken")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_checkpoint_of_other_ranks_or_with_damage_is_refused_and_kept(cli, workdir, bert, interrupt):
    recipe = tiny.write_recipe(workdir, bert, {"checkpoint_every": 2})
    interrupt(at=3)
    pretrain(cli, recipe, "run", status=130)
    (state,) = workdir.glob("run/pretrain/checkpoints/*/checkpoint.json")
    written = state.read_text()
    state.write_text(json.dumps(json.loads(written) | {"ranks": 2}))
    assert "saved by 2 ranks, and this job has 1" in pretrain(cli, recipe, "run", status=2).err
    state.write_text(written)
    next(state.parent.glob("state/*model_states.pt")).write_bytes(b"damaged")
    assert "step-000000002: cannot be loaded" in pretrain(cli, recipe, "run", status=2).err
    assert state.exists()


def test_a_diverging_run_stops_and_exports_nothing(cli, workdir, bert):
    recipe = tiny.write_recipe(workdir, bert, {"learning_rate": 1e30, "zero_stage": 0})
    assert "Lower pretrain.learning_rate" in pretrain(cli, recipe, "run", status=2).err
    assert not (workdir / "run/model").exists()
    assert all(map(math.isfinite, tiny.curve(workdir / "run", "loss")))
