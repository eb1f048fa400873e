"""Pretraining in one process, from the command line."""

import json
import math

import pytest
import torch
import transformers
from safetensors.torch import load_file

from tests import tiny
from tests.pretrain.jobs import ONE_STEP, assert_same_run, pretrain

pytestmark = pytest.mark.slow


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
    assert (model.get_input_embeddings().weight - base.get_input_embeddings().weight).abs().max() > 0
    assert model.get_output_embeddings().weight is model.get_input_embeddings().weight
    assert model.config.to_diff_dict() == base.config.to_diff_dict()  # the recipe's dropout does not leak into it
    assert transformers.AutoTokenizer.from_pretrained(workdir / "run/model").mask_token


def test_heldout_loss_does_not_depend_on_the_call_or_the_batches(cli, workdir, bert):
    """Held-out masks must depend only on the seed and the text, or one model would get a new loss at each call.

    The rate is too small to move a weight, so every measurement is of the same model.
    """
    recipe = tiny.write_recipe(workdir, bert, {"learning_rate": 1e-20, "steps": 2})
    pretrain(cli, recipe, "whole")
    pretrain(
        cli, recipe, "split", "pretrain.micro_batch_tokens=32", "pretrain.batch_tokens=64", "pretrain.mask_rate=0.4"
    )
    whole, split = (tiny.curve(workdir / name, "heldout_loss") for name in ("whole", "split"))
    assert len(whole) > 1 and len(set(whole)) == 1 and math.isfinite(whole[0])
    assert split == pytest.approx(whole, abs=1e-5)


def test_masks_are_drawn_anew_each_epoch(cli, workdir, bert):
    corpus = tiny.write_jsonl(workdir / "two.jsonl", [{"text": text} for text in tiny.TEXTS[:2]])
    recipe = tiny.write_recipe(workdir, bert, {"learning_rate": 1e-20, "dropout": 0, "max_length": 128})
    pretrain(cli, recipe, "run", f"corpus.sources.0.path={corpus}")
    losses = tiny.curve(workdir / "run", "loss")
    assert all(map(math.isfinite, losses)) and len({round(loss, 4) for loss in losses}) == 4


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


@pytest.mark.parametrize(
    ("family", "stage", "assignment"),
    [
        *[("bert", stage, "offload=optimizer") for stage in (1, 2, 3)],
        ("bert", 3, "offload=parameters"),
        *[(family, 2, "activation_checkpointing=true") for family in ("bert", "distilbert", "mpnet")],
        ("modernbert", 3, "activation_checkpointing=true"),
    ],
)
def test_saving_memory_changes_no_result_and_may_start_midway(cli, workdir, model_of, family, stage, assignment):
    recipe = tiny.write_recipe(
        workdir, model_of(family), {"zero_stage": stage, "micro_batch_tokens": 128, "dropout": 0.1}
    )
    pretrain(cli, recipe, "plain")
    pretrain(cli, recipe, "low_memory", ONE_STEP, status=75)
    assert "resuming after step 1" in pretrain(cli, recipe, "low_memory", f"pretrain.{assignment}").err
    assert_same_run(workdir / "plain", workdir / "low_memory", within=1e-5)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"zero_optimisation": {}}, 'Did you mean "zero_optimization"'),
        ({"zero_optimization": {"overlap_com": True}}, 'overlap_com: unknown key. Did you mean "overlap_comm"'),
        ({"comms_logger": {"enable": True}}, "enable: unknown key"),
        ({"zero_optimization": {"reduce_bucket_size": "large"}}, "reduce_bucket_size: Input should be"),
        ({"zero_optimization": {"stage": 3}}, "set pretrain.zero_stage"),
        ({"zero_optimization": {"offload_optimizer": {"device": "cpu"}}}, "set pretrain.offload"),
        ({"bf16": {"enabled": True}}, "set pretrain.precision"),
        ({"optimizer": {"type": "Adam"}}, "set pretrain.learning_rate"),
    ],
)
def test_a_misspelt_or_clashing_deepspeed_key_is_refused_before_any_work(cli, workdir, bert, own, message):
    (workdir / "ds.json").write_text(json.dumps(own))
    said = pretrain(cli, tiny.write_recipe(workdir, bert, {"deepspeed_config": "ds.json"}), "run", status=2).err
    assert "ds.json" in said and message in said
    assert not (workdir / "run").exists()


def test_a_users_deepspeed_json_reaches_the_engine(cli, workdir, bert):
    own = {
        "train_batch_size": "auto",
        "fp16": {"enabled": "auto", "loss_scale": 0},
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 1000, "offload_optimizer": {"device": "none"}},
        "csv_monitor": {"enabled": True, "output_path": str(workdir / "monitor")},
    }
    (workdir / "ds.json").write_text(json.dumps(own))
    pretrain(cli, tiny.write_recipe(workdir, bert, {"deepspeed_config": "ds.json"}), "run")
    assert list((workdir / "monitor").rglob("*.csv"))


def test_a_plan_writes_nothing_and_knows_how_far_a_run_is(cli, workdir, bert):
    recipe = tiny.write_recipe(workdir, bert, benchmarks=[str(tiny.DEMO / "ner.yaml")])
    shown = cli("run", recipe, "--out", "run", "--plan", "--ranks", 2).out
    assert not (workdir / "run").exists()
    assert all(part in shown for part in ("4 steps, 1,024 tokens", "demo_ner", "tokens a second", "each of 2 ranks"))
    assert shown.count(" GB") == 4 and "demo_ner: 4 for the encoders" in shown and "in all" in shown
    pretrain(cli, recipe, "run", ONE_STEP, status=75)
    shown = cli("run", recipe, "--out", "run", "--plan", "--until", "pretrain").out
    assert shown.count("finished") == 3 and "resumes after step 1" in shown


def test_the_doctor_trains_at_each_stage_and_tries_the_store(cli, workdir, monkeypatch):
    (workdir / "broken.db").write_text("not a database")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///broken.db")
    shown = cli("doctor").out
    assert shown.count("a small model trains") == 4
    assert "not a database" in shown


def test_a_legacy_bert_folder_loads_whole_though_it_names_no_model_type(cli, workdir, bert):
    """An old checkpoint must load or name the field that it lacks. It must never train from random weights."""
    (old := workdir / "old").mkdir()
    vocabulary, config = tiny.wordpiece().get_vocab(), json.loads((bert / "config.json").read_text())
    (old / "vocab.txt").write_text("\n".join(sorted(vocabulary, key=vocabulary.get)) + "\n")
    weights = load_file(bert / "model.safetensors")
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weights[name] for name in weights
    }
    torch.save(renamed, old / "pytorch_model.bin")
    (old / "config.json").write_text(json.dumps({name: config[name] for name in config if name != "model_type"}))
    recipe = tiny.write_recipe(workdir, old)
    pretrain(cli, recipe, "legacy")
    pretrain(cli, recipe, "modern", f"model={bert}")
    assert tiny.curve(workdir / "legacy", "heldout_loss") == tiny.curve(workdir / "modern", "heldout_loss")
    (old / "config.json").write_text('{"hidden_size": 32}')
    assert '"model_type" is missing' in pretrain(cli, recipe, "unknown", status=2).err
    assert [path.name for path in workdir.glob("legacy/model/*") if path.suffix in (".bin", ".safetensors")] == [
        "model.safetensors"
    ]
