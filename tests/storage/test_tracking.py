import json
import os
from pathlib import Path

import mlflow
import pytest

from sublang.storage.tracking import Tracker
from tests import tiny


@pytest.fixture
def uri(workdir):
    return f"sqlite:///{workdir}/mlflow.db"


def runs_in(uri, query=""):
    client = mlflow.MlflowClient(uri)
    return client.search_runs([client.get_experiment_by_name("sublang").experiment_id], query)


def test_a_long_parameter_is_cut_with_a_marker_and_kept_whole(uri):
    """MLflow refuses a long parameter, such as a label map, and that must not lose the run's log."""
    settings = {"labels": [f"label number {n}" for n in range(1000)], "ids": {f"L({n})": n for n in range(1000)}}
    with Tracker(uri, "sublang").run("long", "key", {}, settings):
        pass
    (run,) = runs_in(uri)
    assert len(run.data.params) == 1001
    assert run.data.params["labels"].endswith("[cut; whole in settings.json]")
    assert (
        json.loads(Path(mlflow.MlflowClient(uri).download_artifacts(run.info.run_id, "settings.json")).read_text())
        == settings
    )


@pytest.mark.slow
def test_awkward_labels_get_metrics_of_their_own(cli, workdir, uri, bert):
    """MLflow refuses some characters in a metric's name, and replacing them must not merge two labels."""
    labels = ["CD4+", "CD4*", "CD4_", "§ 12(b)", "../x"]
    tiny.write_jsonl(
        workdir / "rows.jsonl",
        [{"text": text, "label": labels[n % 5]} for n, text in enumerate(tiny.made_up_texts(20, 5))],
    )
    (workdir / "own.yaml").write_text(
        "{name: 'my task (v2)', kind: classify, train: rows.jsonl, test: rows.jsonl, repeated_text: score}"
    )
    said = cli(
        "run", tiny.write_recipe(workdir, bert, benchmarks=["own.yaml"]), "--out", "run", "--set", "finetune.seeds=1"
    )
    assert "MLflow failed" not in said.err
    run = runs_in(uri, "tags.stage = 'finetune'")[0]
    assert len([name for name in run.data.metrics if name.startswith("f1_by_label/")]) == 5
    readable = {name.removeprefix("f1_by_label/") for name in run.data.metrics if name.startswith("f1_by_label/")}
    assert readable == {"CD4 plus", "CD4 star", "CD4_", "section 12 b", "x"}
    assert set(json.loads((workdir / "run/results.json").read_text())["results"][0]["f1_by_label"]) == set(labels)


@pytest.mark.slow
def test_one_parent_and_a_child_for_each_stage_task_and_seed(cli, workdir, uri, bert):
    """Scores must land in the child run that made them, and a run that the caller has open must stay open."""
    recipe = tiny.write_recipe(
        workdir, bert, domain="medical", benchmarks=[str(tiny.DEMO / f"{kind}.yaml") for kind in ("ner", "qa")]
    )
    mlflow.set_tracking_uri(uri)
    try:
        with mlflow.start_run() as callers:
            for _ in range(2):  # the second command adds nothing
                cli("run", recipe, "--out", "run")
            assert mlflow.active_run().info.run_id == callers.info.run_id
            assert mlflow.get_run(callers.info.run_id).info.status == "RUNNING"
            assert not mlflow.get_run(callers.info.run_id).data.metrics
    finally:
        mlflow.set_tracking_uri(None)

    client, (parent,) = mlflow.MlflowClient(uri), runs_in(uri, "tags.stage = 'run'")
    children = runs_in(uri, f"tags.`mlflow.parentRunId` = '{parent.info.run_id}' and tags.domain = 'medical'")
    stages = sorted(child.data.tags["stage"] for child in children)
    assert stages == ["corpus", *["finetune"] * 8, "pretrain", "report", *["summary"] * 2, "tokenizer", "tokens"]
    assert [run.info.status for run in runs_in(uri)] == ["FINISHED"] * 16
    assert {"pretrain.steps", "versions.torch", "fingerprints.corpus", "fingerprints.benchmarks.demo_qa"} <= set(
        parent.data.params
    )
    assert {"recipe.yaml", "results.json", "report.html"} <= {
        each.path for each in client.list_artifacts(parent.info.run_id)
    }

    for row in json.loads((workdir / "run/results.json").read_text())["results"]:
        assert parent.data.metrics[f"score/{row['benchmark']}/{row['model']}"] == row["mean"]
        for seed, score in enumerate(row["scores"]):
            (child,) = runs_in(
                uri, f"tags.model = '{row['model']}' and tags.benchmark = '{row['benchmark']}' and tags.seed = '{seed}'"
            )
            assert child.data.metrics["test/score"] == child.data.metrics["test/f1"] == score
    (training,) = runs_in(uri, "tags.stage = 'pretrain'")
    for name, column in (("train/loss", "loss"), ("heldout/loss", "heldout_loss")):
        history = sorted(client.get_metric_history(training.info.run_id, name), key=lambda point: point.step)
        assert [point.value for point in history] == tiny.curve(workdir / "run", column)


@pytest.mark.slow
def test_the_default_store_is_sqlite_beside_the_run_and_a_folder_is_refused(cli, tmp_path, bert, monkeypatch):
    """MLflow no longer takes a plain folder as its store, and the user must be told so before training."""
    monkeypatch.chdir(tmp_path)
    recipe = tiny.write_recipe(tmp_path, bert)
    cli("run", recipe, "--until", "corpus")
    assert len(runs_in(f"sqlite:///{tmp_path}/runs/mlflow.db")) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["runs", "tiny.yaml"]
    for folder in ("./mlruns", f"file://{tmp_path}/mlruns"):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", folder)
        assert "is a plain folder" in cli("run", recipe, "--out", "other", status=2).err
    assert not (tmp_path / "other").exists()


@pytest.mark.slow
def test_a_broken_store_costs_a_warning_and_is_filled_in_later(cli, workdir, uri, bert, monkeypatch):
    (workdir / "broken.db").write_text("not a database")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///broken.db")
    recipe = tiny.write_recipe(workdir, bert)
    assert "MLflow failed" in cli("run", recipe, "--out", "run").err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert "pretrain: reused" in cli("run", recipe, "--out", "run").err
    (training,) = runs_in(uri, "tags.stage = 'pretrain'")
    assert len(mlflow.MlflowClient(uri).get_metric_history(training.info.run_id, "train/loss")) == 4


@pytest.mark.parametrize(("error", "status"), [(ValueError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_run_that_does_not_finish_says_so(uri, error, status):
    with (
        pytest.raises(error),
        Tracker(uri, "sublang").run("r", "key", {}, {}) as parent,
        parent.child("c", "key", {}, {}),
    ):
        raise error
    assert [run.info.status for run in runs_in(uri)] == [status, status]


@pytest.mark.slow
def test_telemetry_is_off_before_mlflow_is_imported():
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "PYTEST", "CI"))}
    program = "import sublang, mlflow.environment_variables as e; assert e.MLFLOW_DISABLE_TELEMETRY.get()"
    tiny.execute([tiny.BIN / "python", "-c", program], env=bare)
