"""Steering, added seeds and the learning curve, and the trail that a model leaves in MLflow."""

import json
import re
import shlex

import mlflow
import pytest
import torch
import yaml
from safetensors.torch import load_file

from sublang.jobs import steering
from tests import tiny
from tests.jobs.test_best import rows_of
from tests.jobs.test_evaluate import results_in

pytestmark = pytest.mark.slow

FINETUNE = {"seeds": 1, "epochs": 1, "precision": "fp32", "learning_rate": 3e-3, "batch_size": 8}
STEER = {"snapshots": 1, "mixes": [0.25], "probe_epochs": 1, "probe_examples": 8}


@pytest.fixture
def recipe(workdir, bert):
    for name, rows in {"train": rows_of(32, 0), "dev": rows_of(20, 1), "test": rows_of(20, 2)}.items():
        tiny.write_jsonl(workdir / f"{name}.jsonl", rows)
    for name, test in {"own": "test", "other": "dev"}.items():
        keys = {"name": name, "kind": "classify", "train": "train.jsonl", "dev": "dev.jsonl", "test": f"{test}.jsonl"}
        (workdir / f"{name}.yaml").write_text(yaml.safe_dump(keys))
    training = {"steps": 2, "batch_tokens": 64, "diagnostic_tokens": 0}
    corpus = {"sources": [{"path": str(tiny.DEMO / "corpus.jsonl")}], "heldout": 0.1, "workers": 1}
    return tiny.write_recipe(workdir, bert, training, corpus=corpus, benchmarks=["own.yaml"], finetune=FINETUNE)


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_dev_chooses_among_snapshots_and_mixes_and_the_last_weights_are_never_lost(
    cli, workdir, recipe, bert, monkeypatch
):
    probed, out = steering._dev_scores, workdir / "out"

    def rigged(samples, name, model, evaluator):
        assert all(data.used.on_dev and len(data.used.train) == 8 for data in samples)
        return probed(samples, name, model, evaluator) | {
            "dev_score": {"base": 90, "step-1": 70, "step-1-mix-0.25": 80}.get(name, 60)
        }

    monkeypatch.setattr(steering, "_dev_scores", rigged)
    said = cli("run", recipe, "--out", out, f"--set=steer={json.dumps(STEER)}").err
    found = results_in(out)["steering"]
    assert [each["name"] for each in found["candidates"]] == ["base", "step-1", "step-2", found["chosen"]]
    assert "after step 1, mixed with 75% of the base's" in said and "nothing beat the base" in said
    assert "pretraining tokens" in (out / "report.html").read_text()

    base, snapshot, last = weights(bert), weights(out / "pretrain/snapshots/step-1"), weights(out / "pretrain/last")
    name = "bert.encoder.layer.0.output.dense.weight"
    assert not base[name].equal(snapshot[name]) and not snapshot[name].equal(last[name])
    torch.testing.assert_close(weights(out / "model")[name], 0.25 * snapshot[name] + 0.75 * base[name])

    assert "pretrain: reused" in cli("run", recipe, "--out", out, "--until", "pretrain").err
    assert weights(out / "model")[name].equal(last[name]) and not (out / "pretrain/last").exists()


def test_seeds_are_added_up_to_the_limit_and_a_learning_curve_is_drawn(cli, workdir, bert, model_of, recipe):
    settings = FINETUNE | {"epochs": 6, "max_seeds": 2, "learning_curve": [8, 99], "head_rate": 3}
    flags = [f"--set=finetune.{key}={value}" for key, value in settings.items()]
    said = cli("evaluate", bert, model_of("distilbert"), "--benchmark", "own.yaml", "--out", "out", *flags)
    results = results_in(workdir / "out")
    assert [row["seeds"] for row in results["results"]] == [[0, 1]] * 2 and results["overall"][0]["p"] is not None
    curve = results["benchmarks"]["own"]["learning_curve"]
    assert [each["examples"] for each in curve] == [8, 32] * 2 and curve[1]["scores"] == results["results"][0]["scores"]
    assert "fine-tune 2 of 4, epoch" in said.err and "training examples" in (workdir / "out/report.html").read_text()


def test_a_registered_model_leads_to_its_fine_tune_its_pretraining_and_its_data(cli, workdir, recipe):
    assert "not decontaminated" not in cli("run", recipe, "--out", "run").err
    flags = [f"--set=finetune.{key}={value}" for key, value in FINETUNE.items()]
    said = cli("finetune", "run/model", "--benchmark", "other.yaml", "--out", "tuned", *flags)
    assert said.err.count("the corpus of run/model was not decontaminated against it") == 2
    assert "was not decontaminated" in (workdir / "tuned/report.html").read_text()
    cli("export", "tuned", "--format", "mlflow", "--name", "triage")

    client = mlflow.MlflowClient(f"sqlite:///{workdir}/mlflow.db")
    tuning = client.get_run(client.get_model_version("triage", "1").run_id)
    pretraining = client.get_run(tuning.data.tags["pretraining_run"])
    assert (tuning.data.tags["stage"], pretraining.data.tags["stage"]) == ("finetune", "pretrain")
    assert tuning.inputs.model_inputs[0].model_id == pretraining.outputs.model_outputs[0].model_id
    (corpus,), splits = ([each.dataset for each in run.inputs.dataset_inputs] for run in (pretraining, tuning))
    assert corpus.digest == json.loads((workdir / "run/corpus/stats.json").read_text())["fingerprint"]
    assert {each.name: json.loads(each.profile)["num_rows"] for each in splits} == {
        "other: train": 32,
        "other: dev": 20,
        "other: test": 20,
    }
    assert "fever" not in str(splits)
    logged = client.get_logged_model(tuning.outputs.model_outputs[0].model_id)
    assert {each.key: each.value for each in logged.metrics}["score"] == results_in(workdir / "tuned")["results"][0][
        "mean"
    ]
    assert len(client.get_metric_history(tuning.info.run_id, "test/score")) == 1
    parents = client.search_runs([tuning.info.experiment_id], "tags.stage = 'run'")
    assert {"score", "score_by_benchmark/own", "system/cpu_utilization_percentage"} <= parents[0].data.metrics.keys()

    # The report's first step is a command that runs as it stands.
    command = shlex.split(re.search(r"^ +sublang (finetune .*)$", said.out, re.MULTILINE)[1])
    cli(*command)
    assert len(results_in(workdir / "tuned")["results"][0]["dev_scores"][0]) == 2
