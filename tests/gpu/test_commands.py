"""Whole commands on the device, on generated text: resuming, every objective, fine-tuning and prediction."""

import json

import numpy as np
import pytest
import torch
import transformers

import sublang
from sublang.encoder.device import device_name
from sublang.inference import spreading
from tests import tiny
from tests.gpu.cases import DEVICE, ON_GPU, cases
from tests.pretrain.jobs import ONE_STEP, pretrain

pytestmark = pytest.mark.gpu

DRUGS, OTHERS = ["dose", "drug", "blood"], ["the", "of", "and", "is", "in", "with"]


def sentences(count, seed):
    random = np.random.default_rng(seed)
    return [random.choice(DRUGS + OTHERS * 2, random.integers(4, 30)).tolist() for _ in range(count)]


def recipe_for(folder, model, **pretraining):
    texts = [{"text": " ".join(words * 3)} for words in sentences(80, 0)]
    corpus = {"sources": [{"path": str(tiny.write_jsonl(folder / "texts.jsonl", texts))}], "heldout": 0.1, "workers": 1}
    settings = {"precision": "bf16", "micro_batch_tokens": 128, "diagnostic_tokens": 256, **pretraining}
    return tiny.write_recipe(folder, model, settings, corpus=corpus)


def assert_same_curves(one, two):
    """A GPU adds gradients in no fixed order, so two runs on it differ by rounding."""
    for name in ("loss", "heldout_loss"):
        assert tiny.curve(two, name) == pytest.approx(tiny.curve(one, name), rel=3e-3), name


@cases(
    ("precision", "stage", "offload"),
    [*(("bf16", stage, "none") for stage in range(4)), ("fp16", 2, "none"), ("bf16", 3, "parameters")],
    [("bf16", 2, "none")],
)
def test_a_stopped_run_resumes_to_the_unbroken_ones_losses(cli, workdir, wide, precision, stage, offload):
    settings = {"precision": precision, "zero_stage": stage, "offload": offload, "steps": 8, "dropout": 0.1}
    recipe = recipe_for(workdir, wide("bert"), **settings)
    assert f"on {device_name(DEVICE)} in {precision}" in pretrain(cli, recipe, "unbroken").err
    for _ in range(2):
        pretrain(cli, recipe, "broken", ONE_STEP, status=75)
    assert "resuming after step 2" in pretrain(cli, recipe, "broken").err
    assert_same_curves(workdir / "unbroken", workdir / "broken")


@cases(
    ("objective", "family"),
    [
        ("mlm", "modernbert"),
        ("mlm", "albert"),
        ("rtd", "bert"),
        ("plm", "xlnet"),
        ("clm", "gpt2"),
        ("denoise", "t5"),
        ("denoise", "bart"),
    ],
    [("rtd", "bert")],
)
def test_every_objective_learns_at_a_micro_batch_of_its_own_choosing(cli, workdir, wide, objective, family):
    pretrain(cli, recipe_for(workdir, wide(family), objective=objective, steps=12, micro_batch_tokens=None), "run")
    summary = json.loads((workdir / "run/model/stage.json").read_text())["summary"]
    assert (summary["device"], summary["precision"], summary["skipped_steps"]) == (DEVICE.type, "bf16", 0)
    assert summary["heldout_loss_after"] < 0.97 * summary["heldout_loss_before"]


@pytest.mark.skipif(not ON_GPU or torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("stage", [2, 3])
def test_two_gpus_give_one_gpus_losses(cli, workdir, wide, stage):
    recipe = recipe_for(workdir, wide("bert"), zero_stage=stage, dropout=0)
    pretrain(cli, recipe, "one")
    cli("run", recipe, "--out", "two", "--until", "pretrain", "--ranks", 2)
    assert_same_curves(workdir / "one", workdir / "two")


@pytest.fixture
def tagging(workdir):
    """A benchmark that can be learnt in seconds: three words are entities wherever they stand."""
    for seed, (split, count) in enumerate({"train": 160, "dev": 20, "test": 20}.items()):
        rows = [{"words": own, "tags": ["B-X" if w in DRUGS else "O" for w in own]} for own in sentences(count, seed)]
        tiny.write_jsonl(workdir / f"{split}.jsonl", rows)
    files = "".join(f"{split}: {split}.jsonl\n" for split in ("train", "dev", "test"))
    (workdir / "tagging.yaml").write_text(f"name: tagging\nkind: ner\n{files}")
    return workdir / "tagging.yaml"


def settings_of(**finetuning):
    return [
        f"--set=finetune.{key}={value}" for key, value in {"epochs": 3, "learning_rate": 1e-3, **finetuning}.items()
    ]


@cases(
    ("family", "precision"),
    [
        *((family, "bf16") for family in (*tiny.FAST_FAMILIES, "albert")),
        *(("bert", other) for other in ("fp32", "tf32", "fp16")),
    ],
    [("bert", "bf16")],
)
def test_a_fine_tuned_model_learns_and_predicts_as_the_stock_one(cli, workdir, wide, tagging, family, precision):
    cli("finetune", wide(family), "--benchmark", tagging, "--out", "tuned", *settings_of(precision=precision))
    (row,) = json.loads((workdir / "tuned/results.json").read_text())["results"]
    assert row["scores"][0] > 95

    text = " the dose of the drug is in the blood"  # in training, BPE sees a space before the first word too
    (workdir / "note.txt").write_text(text)
    found = json.loads(cli("predict", "tuned", "note.txt").out)
    stock = transformers.pipeline("token-classification", str(workdir / "tuned/model"), device="cpu")
    expected = [each["end"] for each in stock(text) if each["entity"] == "B-X"]
    assert [each["end"] for each in found["entities"]] == expected == [9, 21, 37]


@cases("kind", ["classify", "qa"], ["qa"])
def test_other_tasks_follow_the_cpus_losses(cli, workdir, wide, kind, monkeypatch):
    def losses(out, precision):
        settings = settings_of(precision=precision, epochs=2, learning_rate=1e-4)
        cli("finetune", model, "--benchmark", tiny.DEMO / f"{kind}.yaml", "--out", out, *settings)
        (log,) = (workdir / out).glob("finetune/*/*/seed-0/metrics.jsonl")
        return [json.loads(line)["loss"] for line in log.read_text().splitlines()]

    model = tiny.save_model(workdir / "model", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    found = losses("here", "bf16")
    monkeypatch.setenv("SUBLANG_DEVICE", "cpu")
    assert found == pytest.approx(losses("cpu", "fp32"), rel=0.02)


def test_seeds_that_share_the_device_all_learn(cli, workdir, wide, tagging):
    settings = settings_of(seeds=2, **({} if ON_GPU else {"per_device": 2}))
    assert "2 at a time" in cli("evaluate", wide("bert"), "--benchmark", tagging, "--out", "out", *settings).err
    (row,) = json.loads((workdir / "out/results.json").read_text())["results"]
    assert len(row["scores"]) == 2 and min(row["scores"]) > 95


def test_a_whole_run_leaves_the_device_to_its_workers_and_its_model_serves(cli, workdir, wide, tagging, monkeypatch):
    """Pretraining, a student and a refit, with the MLM loss kept on."""
    recipe = recipe_for(workdir, wide("bert"))
    student = "{passages: 100, epochs: 1, gold_epochs: 1}"
    settings = settings_of(precision="bf16", per_device=2, refit=True, self_training=student, mlm_weight=0.1)
    monkeypatch.delattr("sublang.finetune.training.loop.Training")  # from this process alone
    monkeypatch.delattr("sublang.finetune.training.self_training.soft_labels")
    cli("run", recipe, "--out", "run", f"--set=benchmarks=[{tagging}]", *settings)
    rows = json.loads((workdir / "run/results.json").read_text())["results"]
    assert len(rows) == 3 and min(score for row in rows for score in row["scores"]) > 90

    (workdir / "note.txt").write_text("the dose of the drug")
    found = json.loads(cli("predict", "run", "note.txt").out)
    assert [entity["text"] for entity in found["entities"]] == ["dose", "drug"]
    vectors = sublang.Embedder(workdir / "run").embed(["the dose", "the dose of the drug"])
    monkeypatch.setenv("SUBLANG_DEVICE", "cpu")
    assert sublang.Embedder(workdir / "run").embed("the dose")[0] == pytest.approx(vectors[0], abs=0.02)


def test_teachers_race_and_the_winner_is_distilled_and_teaches(cli, workdir, wide, tagging):
    teachers = [str(wide(family)) for family in ("roberta", "modernbert", "distilbert")]
    recipe = recipe_for(workdir, wide("bert"), objective="distil", teacher=teachers, steps=12)
    student = f"{{passages: 100, epochs: 1, gold_epochs: 1, teacher: {json.dumps(teachers)}, teacher_rate: 0.001}}"
    settings = settings_of(precision="bf16", seeds=1, simple_models=True, self_training=student)
    cli("run", recipe, "--out", "run", f"--set=benchmarks=[{tagging}]", *settings)
    results = json.loads((workdir / "run/results.json").read_text())
    winner = results["race"][0]
    assert winner["dev_score"] > 90 and results["pretrain"]["teacher"] == winner["model"]
    assert results["pretrain"]["heldout_loss_after"] < results["pretrain"]["heldout_loss_before"]
    assert results["kept_scores"]["tagging"]["score"] > 90


def test_the_workers_of_a_long_job_find_what_one_process_finds(cli, workdir, wide, tagging, monkeypatch):
    cli("finetune", wide("bert"), "--benchmark", tagging, "--out", "tuned", *settings_of(precision="bf16"))
    notes = tiny.write_jsonl(workdir / "notes.jsonl", [{"text": " ".join(words)} for words in sentences(60, 5)])
    monkeypatch.setattr(spreading, "_CHARACTERS", 500)
    alone = cli("predict", "tuned", notes).out
    monkeypatch.setattr(spreading, "SECONDS_ALONE", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.delattr("sublang.inference.labelling._Model")  # from this process alone
    assert cli("predict", "tuned", notes).out == alone and '"drug"' in alone
