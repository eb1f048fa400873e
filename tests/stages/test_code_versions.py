"""A stage runs again when its code's version rises, and results name the versions that made them."""

import gzip
import json
import re
from types import SimpleNamespace

import mlflow
import pytest

from sublang.stages.code_versions import CODE_VERSIONS, raised_versions, versioned_stage
from sublang.stages.prepare import corpus_stage
from sublang.storage import versions
from sublang.storage.artifacts import Stage, digest
from tests import tiny

BASE, ADAPTED = (f"demo_classify, {model}, seed 0" for model in ("base", "adapted"))


@pytest.fixture
def raise_version(monkeypatch):
    return lambda kind, reason: monkeypatch.setitem(CODE_VERSIONS[kind], max(CODE_VERSIONS[kind]) + 1, reason)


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
def test_the_first_releases_version_gives_the_first_releases_key(kind, tmp_path, monkeypatch):
    first = min(CODE_VERSIONS[kind])
    monkeypatch.setitem(CODE_VERSIONS, kind, {first: ""})
    expected = {"inputs.model": "abc"} | ({"version": 2} if kind == "floors" else {})
    assert versioned_stage(kind, kind, tmp_path, {"inputs": {"model": "abc"}}).key == digest(expected)
    assert not raised_versions(kind)


@pytest.mark.parametrize(("notes", "kept"), [({"files_json": 1}, True), ({"files_read_as_cp1252": 1}, False)])
def test_a_corpus_of_the_first_release_is_rebuilt_only_if_an_encoding_was_guessed(tmp_path, notes, kept):
    with Stage("corpus", tmp_path / "corpus", {"inputs": {"benchmarks": digest([])}}).building() as (_, summary):
        summary["notes"] = notes
    stage = versioned_stage("corpus", "corpus", tmp_path / "corpus", {"inputs": {"benchmarks": digest([])}})
    assert stage.finished == kept
    assert kept or "not UTF-8 are decoded more accurately" in stage.changes()
    assert not versioned_stage("corpus", "corpus", tmp_path / "corpus", {"inputs": {"benchmarks": "other"}}).finished


def test_a_corpus_that_was_cleared_of_test_text_by_the_earlier_rules_is_rebuilt(tmp_path):
    settings = {"inputs": {"benchmarks": "abc"}}
    with Stage("corpus", tmp_path / "corpus", {"version": 3, **settings}).building():
        pass
    assert not versioned_stage("corpus", "corpus", tmp_path / "corpus", settings).finished


def first_releases_corpus(out, summary, text="Plain."):
    with Stage("corpus", out / "corpus", {}).building() as (folder, own):
        (folder / "documents").mkdir()
        (folder / "documents/0.jsonl.gz").write_bytes(gzip.compress(json.dumps({"text": text}).encode()))
        own.update(summary)
    return lambda: versioned_stage("corpus", "corpus", out / "corpus", {})


@pytest.mark.parametrize(
    ("summary", "text", "kept"),
    [
        ({"notes": {"files_text": 1, "files_pubmed": 1}}, "Plain.", True),
        ({"notes": {"files_text": 1}}, "<SEC-DOCUMENT>1.txt", False),
        ({"notes": {"files_text": 1}}, "<DOCUMENT>\n<TYPE>8-K", False),
        ({"notes": {"files_docx": 1}}, "Plain.", False),
        ({"notes": {"files_json": 1}, "dropped": {"broken": 1}}, "Plain.", False),
    ],
)
def test_a_corpus_is_read_again_only_if_it_may_have_been_misread(tmp_path, summary, text, kept):
    assert first_releases_corpus(tmp_path, summary, text)().finished == kept


def test_a_stopped_run_keeps_its_corpus_with_a_warning_until_it_has_finished(tmp_path, capsys):
    stage = first_releases_corpus(tmp_path, {"notes": {"files_pdf": 1}})
    (tmp_path / "pretrain").mkdir()
    corpus_stage(SimpleNamespace(corpus=stage(), siblings=()), None)
    said = capsys.readouterr().err
    assert "corpus: reused" in said and "kept, so that this run can finish" in said
    (tmp_path / "results.json").touch()
    assert not stage().finished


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
    run("--set=from_scratch={}")
    # Each stage gives the same files again, so a later one runs again only if it is keyed by that stage's key.
    for kinds, repeated in {
        ("corpus", "tokenizer", "finetune", "floors"): {"corpus", "tokenizer", BASE, ADAPTED},
        ("tokens",): {"tokens", "pretrain", ADAPTED},
        ("initial",): {"initial", "pretrain", ADAPTED},
        ("pretrain",): {"pretrain", ADAPTED},
    }.items():
        for kind in kinds:
            raise_version(kind, f"a fix to {kind}")
        said = run("--set=from_scratch={}").err
        assert set(re.findall(r"sublang has changed this stage \(a fix to (\w+)\)", said)) == set(kinds)
        assert everything - set(re.findall(r"^(.*): reused$", said, re.MULTILINE)) == repeated
    assert len(list(workdir.glob("run/superseded/*/model/model.safetensors"))) == 3
    assert len(logged(workdir, "run")) == 5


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
