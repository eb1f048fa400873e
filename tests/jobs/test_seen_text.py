"""No model is scored on what it was trained on, and a score on dev never passes for one on test."""

import json

import mlflow
import pytest

from tests.jobs.test_evaluate import results_in
from tests.jobs.tickets import QUICK, write_task

pytestmark = pytest.mark.slow

FLAGS = ["--benchmark", "task.yaml", *(f"--set=finetune.{key}={value}" for key, value in QUICK.items())]


def test_a_refitted_model_is_scored_only_on_labels_that_came_later(cli, workdir, bert):
    write_task(workdir, 60)
    cli("finetune", bert, *FLAGS, "--out", "first", "--set=finetune.refit=true")
    evaluate = ("evaluate", bert, "first/model", *FLAGS, "--out", "second")
    predict = ("predict", "first", "labels.jsonl", "--out", "found.jsonl")
    assert "was trained on every example" in cli(*evaluate, status=2).err
    cli(*predict)
    assert "was trained on every example" in cli("score", "task.yaml", "found.jsonl", status=2).err

    write_task(workdir, 140)
    cli(*evaluate)
    before, after = (results_in(workdir / out)["benchmarks"]["tickets"] for out in ("first", "second"))
    assert after["notes"]["examples_left_out_that_a_model_was_trained_on"] == before["examples"]["test"]
    cli(*predict)
    assert json.loads(cli("score", "task.yaml", "found.jsonl").out)["examples"] == after["examples"]["test"]


def test_a_score_on_dev_is_not_logged_as_the_score(cli, workdir, bert):
    write_task(workdir)
    cli("finetune", bert, *FLAGS, "--out", "out", "--set=finetune.dev_only=true")
    client = mlflow.MlflowClient(f"sqlite:///{workdir}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("sublang").experiment_id])
    names = {name for run in runs for name in run.data.metrics}
    assert {"dev_score", "dev_only/score"} <= names and not [name for name in names if name.startswith("score")]
