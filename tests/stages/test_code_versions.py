"""A stage runs again when its code's version rises, and results name the versions that made them."""

import json
import re

import mlflow
import pytest

from sublang.storage import versions
from sublang.storage.artifacts import digest
from sublang.storage.code_versions import CODE_VERSIONS, code_version, raised_versions, versioned_stage
from tests import tiny

BASE, ADAPTED = (f"demo_classify, {model}, seed 0" for model in ("base", "adapted"))


@pytest.fixture
def raise_version(monkeypatch):
    return lambda kind, reason: monkeypatch.setitem(CODE_VERSIONS[kind], code_version(kind) + 1, reason)


@pytest.fixture
def install(monkeypatch):
    """Pretend that every library has this version."""
    return lambda version: monkeypatch.setattr(versions, "version", lambda name: version)


@pytest.fixture
def run(cli, workdir, bert):
    recipe = tiny.write_recipe(workdir, bert, benchmarks=[str(tiny.DEMO / "classify.yaml")])
    return lambda *flags, **more: cli("run", recipe, "--out", "run", "--set=finetune.seeds=1", *flags, **more)


def reported(workdir):
    return json.loads((workdir / "run/results.json").read_text())["run"]["versions"]["torch"]


def logged(workdir, stage):
    """The version in each of a stage's MLflow runs, oldest first."""
    client = mlflow.MlflowClient(f"sqlite:///{workdir}/mlflow.db")
    found = client.search_runs(["1"], f"tags.stage = '{stage}'", order_by=["start_time"])
    return [each.data.tags.get("changed.versions.torch", each.data.params["versions.torch"]) for each in found]


def forget_versions(folder):
    """Leave the stamps and run.json as the first release wrote them."""
    for path in (*folder.rglob("stage.json"), folder / "run.json"):
        stored = json.loads(path.read_text())
        path.write_text(json.dumps({key: value for key, value in stored.items() if not key.startswith("versions")}))


@pytest.mark.parametrize("kind", CODE_VERSIONS)
def test_version_1_is_left_out_of_a_key(kind, tmp_path, monkeypatch):
    monkeypatch.setitem(CODE_VERSIONS, kind, {})
    assert versioned_stage(kind, kind, tmp_path, {"inputs": {"model": "abc"}}).key == digest({"inputs.model": "abc"})
    assert not raised_versions(kind)


@pytest.mark.slow
def test_a_stopped_run_keeps_its_corpus_with_a_warning_until_it_has_finished(run, raise_version):
    run("--set=pretrain.time_limit_minutes=1e-9", status=75)
    raise_version("corpus", "a fix is made")
    said = run().err
    assert "corpus: reused" in said and "although a fix is made now" in said and "resuming after step 1" in said
    said = run().err
    assert "corpus: running again" in said and "pretrain: reused" in said


def test_a_stage_gives_the_reasons_since_it_was_built_and_no_earlier_one(tmp_path, raise_version, capsys):
    def build():
        with versioned_stage("corpus", "corpus", tmp_path / "corpus", {}).building():
            return capsys.readouterr().err

    raise_version("corpus", "an old fix")
    assert build() == ""
    raise_version("corpus", "one fix")
    raise_version("corpus", "another fix")
    changed = "sublang has changed this stage"
    assert build() == f"corpus: running again, because {changed} (one fix); {changed} (another fix)\n"


@pytest.mark.slow
def test_each_stage_runs_again_when_its_version_rises_and_pretraining_is_shelved(run, workdir, raise_version):
    everything = {"corpus", "tokenizer", "tokens", "initial", "pretrain", BASE, ADAPTED}
    shelf = workdir / f"run/superseded/finetune-version-{code_version('finetune')}"
    run("--set=from_scratch={}")
    # Each stage gives the same files again, so a later one runs again only if it is keyed by that stage's key.
    for kinds, repeated in {
        ("corpus", "tokenizer", "finetune", "floors"): {"corpus", "tokenizer", BASE, ADAPTED},
        ("tokens",): {"tokens", "pretrain"},
        ("initial",): {"initial", "pretrain"},
        ("pretrain",): {"pretrain"},
    }.items():
        for kind in kinds:
            raise_version(kind, f"a fix to {kind}")
        said = run("--set=from_scratch={}").err
        assert set(re.findall(r"sublang has changed this stage \(a fix to (\w+)\)", said)) == set(kinds)
        assert everything - set(re.findall(r"^(.*): reused$", said, re.MULTILINE)) == repeated
    assert len(list(workdir.glob("run/superseded/*/model/model.safetensors"))) == 3
    assert len(logged(workdir, "run")) == 5
    assert (shelf / "best/demo_classify/sublang.json").is_file()


@pytest.mark.slow
def test_results_and_mlflow_name_the_versions_that_made_the_work(run, workdir, install):
    install("1")
    run()
    written = (workdir / "run/results.json").stat().st_mtime_ns
    install("2")
    run()
    assert (workdir / "run/results.json").stat().st_mtime_ns == written
    assert reported(workdir) == "1" and logged(workdir, "run") == ["1"]

    for _ in range(2):
        run("--set=finetune.epochs=2")
        assert reported(workdir) == "1 and 2" and "torch 1 and 2" in (workdir / "run/report.html").read_text()
    assert logged(workdir, "run") == logged(workdir, "report") == ["1", "1 and 2"]
    assert (logged(workdir, "pretrain"), logged(workdir, "finetune")) == (["1", "1"], ["1", "1", "2", "2"])

    forget_versions(workdir / "run")
    install("3")
    run("--set=finetune.epochs=2")
    assert reported(workdir) == "1 and 2"
    run("--set=finetune.epochs=2", "--set=pretrain.steps=5")  # which shelves results.json
    assert reported(workdir) == "1 and 2 and 3"


@pytest.mark.slow
def test_resumed_pretraining_names_each_version_and_unrecorded_work_is_unknown(run, workdir, install):
    stop = "--set=pretrain.time_limit_minutes=1e-9"
    install("1")
    run(stop, status=75)
    forget_versions(workdir / "run")
    install("2")
    run(stop, status=75)
    install("3")
    run()
    stamp = json.loads((workdir / "run/model/stage.json").read_text())
    assert stamp["versions"]["torch"] == reported(workdir) == "unknown and 2 and 3"
    assert logged(workdir, "run") == logged(workdir, "pretrain") == ["unknown and 2 and 3"]
