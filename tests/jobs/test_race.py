"""Races, simple models and the first model, from the command line to the files."""

import json
import re
import shutil

import mlflow
import pytest
import transformers

from sublang.config.recipe_files import load_recipe
from sublang.errors import SublangError
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.eval.scoring.floors import floor_predictions
from sublang.finetune.tasks.classifier import Classification
from sublang.jobs import run
from sublang.storage import models
from sublang.storage.artifacts import read_log
from sublang.storage.models import find_model
from tests import tiny
from tests.jobs.test_evaluate import results_in
from tests.jobs.tickets import labels_of, write_recipe, write_task

pytestmark = pytest.mark.slow

NO_PRETRAINING = "--set=pretrain.steps=0"


@pytest.fixture
def no_hub(monkeypatch):
    def refuse(name, *_, **__):
        raise SublangError(f'model: "{name}" could not be downloaded (403). Check the name.')

    monkeypatch.setattr(models, "_download", refuse)
    monkeypatch.setattr(models, "_unavailable", {})


def test_the_winner_of_a_race_is_the_base_and_a_missing_encoder_is_skipped(cli, workdir, model_of, no_hub):
    listed = ["lab/absent", *(str(model_of(family)) for family in ("bert", "roberta", "modernbert"))]
    command = (
        "run",
        write_recipe(workdir, listed[1], {"finalists": 2}),
        "--out",
        "out",
        f"--set=model={json.dumps(listed)}",
    )
    assert "lab/absent cannot be downloaded, so it is skipped" in cli(*command, NO_PRETRAINING).err
    results = results_in(workdir / "out")
    winner, second, dropped, absent = results["race"]
    assert [entry["chosen"] for entry in results["race"]] == [True, False, False, False] and "403" in absent["skipped"]
    assert winner["dev_score"] >= second["dev_score"] and second["probe_score"] >= dropped["dev_score"]
    assert results["run"]["base_model"] == winner["model"] == load_recipe("out/recipe.yaml").base
    assert find_model("out/model").fingerprint == find_model(winner["model"]).fingerprint
    assert "could not be downloaded" in (workdir / "out/report.html").read_text()
    client = mlflow.MlflowClient(f"sqlite:///{workdir}/mlflow.db")
    assert len(client.search_runs([client.get_experiment_by_name("sublang").experiment_id], "tags.stage = 'race'")) == 7

    trials = set(workdir.glob("out/trials/*/*"))
    cli("run", "out/recipe.yaml", "--out", "out")
    assert set(workdir.glob("out/trials/*/*")) == trials and results_in(workdir / "out")["race"] == results["race"]


def test_a_kind_with_no_linear_probe_is_raced_by_short_fine_tunes(cli, workdir, model_of):
    listed = [str(model_of("bert")), str(model_of("roberta"))]
    recipe = write_recipe(
        workdir, listed[0], {"finalists": 1, "train_size": 4}, benchmarks=[str(tiny.DEMO / "qa.yaml")]
    )
    cli("run", recipe, "--out", "out", f"--set=model={json.dumps(listed)}", NO_PRETRAINING)
    assert {entry["model"] for entry in results_in(workdir / "out")["race"]} == set(listed)


def test_what_cannot_be_raced_is_refused(cli, workdir, bert, no_hub):
    recipe = write_recipe(workdir, bert)
    two = f"--set=model=[{bert}, lab/other]"
    for flags, message in {
        ("--set=model=[]",): "or a list of them to race",
        ("--set=model=[a/b, a/b]",): "listed twice",
        ("--set=model=[lab/a, lab/b]",): "none of these can be had",
        (f"--set=model=[{bert}, ./typo]",): "is not a folder",
        (two, "--set=benchmarks=[]"): "Name a benchmark",
        (two, "--set=from_scratch={}"): "cannot be raced",
    }.items():
        assert message in cli("run", recipe, "--out", "out", *flags, status=2).err
    assert "a launcher cannot race" in cli("pretrain", recipe, two, status=2).err


def write_labels(workdir, task):
    """Labels that a floor learns, and a tiny encoder does not in one epoch."""
    texts = tiny.made_up_texts(120, 6)
    signs = [("alpha", "beta", "gamma")[number % (2 if task == "two" else 3)] for number in range(120)]
    rows = [{"text": f"{text} {sign}", "label": sign} for text, sign in zip(texts, signs, strict=True)]
    if task == "several":
        rows = [{"text": f"{row['text']} delta", "label": [row["label"], "delta"]} for row in rows[:60]] + rows[60:]
    if task == "ner":
        rows = [{"words": row["text"].split(), "tags": ["O"] * 6 + [f"B-{row['label']}"]} for row in rows]
    tiny.write_jsonl(workdir / "labels.jsonl", rows)
    (workdir / "task.yaml").write_text(
        (workdir / "task.yaml").read_text().replace("classify", task if task == "ner" else "classify")
    )
    (workdir / "note.txt").write_text("w1 w2 beta")


@pytest.mark.parametrize(
    ("task", "floor"), [("two", "TF-IDF"), ("three", "TF-IDF"), ("several", "TF-IDF"), ("ner", "dictionary")]
)
def test_a_floor_that_wins_on_dev_is_what_predict_runs(cli, workdir, bert, task, floor):
    recipe = write_recipe(workdir, bert, {"simple_models": True, "calibrate": False})
    write_labels(workdir, task)
    cli("run", recipe, "--out", "out", NO_PRETRAINING)
    results = results_in(workdir / "out")
    assert results["best"]["tickets"]["model"] == floor == results["results"][-1]["model"]
    predicted = [row["prediction"] for row in read_log(workdir / "out" / results["results"][-1]["predictions"][0])]
    expected = floor_predictions(read_splits(load_benchmark("task.yaml")))[floor]
    assert predicted == json.loads(json.dumps(expected))

    shutil.copytree("out/best/tickets", "moved")
    for model in ("out", "moved"):
        found = json.loads(cli("predict", model, "note.txt").out)
        assert (found.get("labels") or [span["label"] for span in found["entities"]]) == ["beta"]
    assert "alternatives/" in cli("embed", "moved", "note.txt", status=2).err
    assert "Exporting out/alternatives/tickets-encoder" in cli("export", "out", "--out", "exported").err
    assert transformers.AutoModel.from_pretrained("exported")
    assert "examples a second" in (workdir / "out/report.html").read_text()

    cli("run", recipe, "--out", "out", NO_PRETRAINING, "--set=finetune.simple_models=false")
    assert (workdir / "out/best/tickets/model.safetensors").exists() and not list(workdir.glob("out/best/*/floor.*"))
    assert not list(workdir.glob("out/alternatives/*"))


@pytest.mark.parametrize("refit", [False, True])
def test_a_frozen_encoder_is_a_standard_model_whose_body_is_the_bases(cli, workdir, bert, monkeypatch, refit):
    monkeypatch.setattr(Classification, "kept_floors", ("majority",))
    recipe = write_recipe(workdir, bert, {"simple_models": True, "learning_rate": 1e-9, "refit": refit})
    write_task(workdir, 200)
    cli("run", recipe, "--out", "out", NO_PRETRAINING)
    results = results_in(workdir / "out")
    assert results["best"]["tickets"]["model"] == "base (frozen)" and results["kept_scores"]["tickets"]["score"] > 80
    kept, base = (transformers.AutoModel.from_pretrained(folder).encoder for folder in ("out/best/tickets", bert))
    assert all(one.equal(other) for one, other in zip(kept.parameters(), base.parameters(), strict=True))
    assert json.loads(cli("predict", "out", "note.txt").out)["labels"] == ["pain"]


@pytest.fixture
def stops_at_corpus(monkeypatch):
    def stop(*_):
        raise SublangError("stopped")

    monkeypatch.setattr(run, "corpus_stage", stop)


def test_a_run_that_stops_before_its_corpus_has_a_model(cli, workdir, bert, stops_at_corpus):
    assert "best/tickets: holds base for now" in cli("run", write_recipe(workdir, bert), "--out", "out", status=2).err
    assert labels_of(cli, "out") == {"pain", "fever"}


def test_the_fine_tunes_before_the_corpus_are_counted_towards_one_total(cli, workdir, bert, model_of, stops_at_corpus):
    teachers = [str(model_of(family)) for family in ("roberta", "electra")]
    recipe = write_recipe(workdir, bert, {"simple_models": True, "self_training": {"teacher": teachers}})
    distil = f"--set=pretrain={{objective: distil, teacher: {json.dumps(teachers)}}}"
    said = cli("run", recipe, "--out", "out", distil, status=2).err
    first, teacher = dict.fromkeys(re.findall(r"fine-tune (\d+) of (\d+)", said))
    assert first[1] == teacher[1] == teacher[0]


def test_a_run_keeps_the_teacher_beside_its_student(cli, workdir, bert, model_of):
    teaching = {"teacher": str(model_of("roberta")), "epochs": 1, "passages": 20}
    cli("run", write_recipe(workdir, bert, {"self_training": teaching}), "--out", "out", NO_PRETRAINING)
    (teacher,) = results_in(workdir / "out")["alternatives"]["tickets"]
    assert labels_of(cli, workdir / "out" / teacher["folder"]) == {"pain", "fever"}
    cli("export", "out/alternatives/tickets-teacher", "--out", "exported")
    assert f"`{model_of('roberta').name}`, fine-tuned" in (workdir / "exported/README.md").read_text()


def test_a_plan_counts_a_student_whose_settings_are_those_of_its_encoder(cli, workdir, bert):
    recipe = write_recipe(workdir, bert, {"self_training": True, "seeds": 3, "epochs": None, "patience": None})
    assert "3 for students" in cli("run", recipe, "--plan").out


def test_every_command_that_trains_has_a_plan_and_it_writes_nothing(cli, workdir, bert, model_of):
    recipe = write_recipe(workdir, bert)
    for command, work in {
        ("evaluate", "--benchmark", "task.yaml", "--plan", bert, model_of("roberta")): "6 for the encoders",
        ("finetune", bert, "--benchmark", "task.yaml", "--unlabelled", "note.txt", "--plan"): "1 for students",
        ("sweep", recipe, "--vary", "pretrain.mask_rate=[0.1, 0.3]", "--plan"): "3 for the encoders",
    }.items():
        shown = cli(*command, "--out", "out").out
        assert work in shown and "in all" in shown and not (workdir / "out").exists()
