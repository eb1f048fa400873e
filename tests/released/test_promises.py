"""What a release stored still opens, and a program written against it still works."""

import json
import os
import re
import shlex
import shutil
import sys

import mlflow
import pytest
import typer.main

import sublang
from sublang.cli import app
from sublang.cli.lists import repeat_list_flag
from sublang.config import recipe_files
from sublang.encoder.products import sped_up
from tests import tiny
from tests.pretrain.jobs import assert_same_run
from tests.released import program
from tests.released.program import WIDE

pytestmark = pytest.mark.slow


def assert_holds(now, before, place=""):
    """`now` has all that `before` has. Its mappings may have gained keys, and its numbers may differ by rounding."""
    if isinstance(before, dict):
        for key, value in before.items():
            assert key in now, f"{place}.{key} is gone"
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(before, list):
        assert len(now) == len(before), place
        for at, pair in enumerate(zip(now, before, strict=True)):
            assert_holds(*pair, f"{place}.{at}")
    else:
        # A release embedded in bf16 where the CPU has it, and fp32 is now the default.
        tolerance = 5e-3 if re.search("embed|hits|search", place) else 1e-5
        assert now == (pytest.approx(before, rel=1e-4, abs=tolerance) if isinstance(before, float) else before), place


def files_of(*folders):
    return {path: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_every_name_keeps_its_parameters_and_every_command_its_flags(release):
    asked = "import json, tests.released.program as program; print(json.dumps(program.interface()))"
    now = json.loads(tiny.execute([sys.executable, "-c", asked], cwd=tiny.ROOT, env=os.environ | WIDE).stdout)
    # With no `kind`, init still reads the labels as classes unless they show otherwise.
    release.interface["names"]["init"][3] = ["kind", "KEYWORD_ONLY", "None"]
    for name, parameters in release.interface["names"].items():
        assert now["names"][name][: len(parameters)] == parameters, name
        assert not [each for each in now["names"][name][len(parameters) :] if "_empty" in each[2]], name
    for name, flags in release.interface["commands"].items():
        assert set(flags) <= set(now["commands"][name]), name
    assert {"--segment", "paragraph", "--with-text"} <= set(release.interface["commands"]["predict"])


def test_stored_results_task_models_and_indexes_give_what_they_gave(release, stored, monkeypatch):
    def with_the_releases_bf16(encoder, device, precision):  # another kernel would round its sums differently
        return encoder if precision == "bf16" else sped_up(encoder, device, precision)

    monkeypatch.setattr("sublang.finetune.runner.sped_up", with_the_releases_bf16)
    index = files_of(stored / "index")
    assert_holds(json.loads(json.dumps(program.outputs())), release.outputs)
    assert index and files_of(stored / "index") == index


def test_a_finished_run_is_not_pretrained_again_and_loses_no_result(cli, stored, monkeypatch):
    """Its corpus is built again, by stricter rules for test text, and comes out the same. So do its fine-tunes."""
    monkeypatch.delattr("sublang.finetune.tasks.ner.EntityRecognition.epoch")  # a release trained only first pieces
    monkeypatch.setattr("sublang.finetune.tasks.ner.EntityRecognition.first_bias", lambda *_: None)  # and from zero
    run = stored / "adapted"
    before = json.loads((run / "results.json").read_text())
    made = [path for name in ("results.json", "finetune/*/*/seed-*/*", "best/*/*") for path in run.glob(name)]
    contents = {path.relative_to(run): path.read_bytes() for path in made}
    kept = [run / name for name in ("tokenizer", "tokens", "model")]
    files = files_of(*kept)
    assert "pretrain: reused" in cli("run", "tiny.yaml", "--out", "adapted").err
    assert files_of(*kept) == files
    assert {name: (run / "superseded/finetune-version-1" / name).read_bytes() for name in contents} == contents
    after = json.loads((run / "results.json").read_text())
    assert [row["scores"] for row in after["results"][:2]] == [row["scores"] for row in before["results"]]


def test_a_report_is_written_again_from_stored_results(cli, stored):
    table = (stored / "classify/results.csv").read_text()
    (stored / "classify/report.html").unlink()
    assert "demo_classify" in cli("report", "classify").out
    assert "demo_classify" in (stored / "classify/report.html").read_text()
    assert (stored / "classify/results.csv").read_text() == table


def test_a_stopped_run_resumes_to_the_releases_own_weights(cli, stored):
    command = ("run", "stopped/recipe.yaml", "--out", "stopped", "--until", "pretrain")
    assert "resuming after step 2" in cli(*command, "--set=pretrain.time_limit_minutes=null").err
    assert_same_run(stored / "adapted", stored / "stopped", within=1e-5)
    assert tiny.curve(stored / "stopped", "step") == list(range(7))


def test_a_registered_model_loads_beside_todays_code(release, stored, monkeypatch):
    """It carries its release's code, but in a process that has imported sublang, it names a module of today's."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    found = mlflow.pyfunc.load_model("models:/tagger/1").predict(program.TEXTS)
    assert sys.modules["sublang.use.served"].__file__.startswith(sublang.__path__[0])
    assert [[(span["start"], span["end"], span["label"]) for span in each["entities"]] for each in found] == [
        [(span["start"], span["end"], span["label"]) for span in each["spans"]] for each in release.outputs["entities"]
    ]


@pytest.mark.exhaustive
def test_the_python_jobs_take_the_releases_arguments(release, stored, tmp_path):
    """Each trains in a process of its own, in a folder of the release."""
    weights = (stored / "ner/model/model.safetensors").read_bytes()
    tuned = sublang.fine_tune("adapted/model", "demo/ner.yaml", out="ner", settings={"finetune.epochs": 2})
    assert tuned.model.resolve() == stored / "ner/model"
    assert (stored / "ner/superseded/finetune-version-1/model/model.safetensors").read_bytes() == weights
    ran = sublang.run("tiny.yaml", out="adapted", corpus=(), settings={"finetune.seeds": 2}, ranks=1)
    for now, before in zip(ran.scores[:2], release.outputs["scores"], strict=True):  # trained again, so scores differ
        assert before.keys() <= now.keys() and (now["model"], now["seeds"]) == (before["model"], before["seeds"])
    assert sublang.export("ner", "huggingface", out=tmp_path / "exported", int8=False, name="tagger").difference < 1e-4
    assert "ner" in (tmp_path / "exported/README.md").read_text()
    recipe = sublang.init(tiny.DEMO / "corpus.jsonl", out=tmp_path / "own.yaml", model=ran.model, settings=None)
    assert recipe.is_file()


def blocks(release, language):
    """The code blocks for users. Those for developers may use internal names."""
    for page in (release.code / "README.md", *sorted(release.code.glob("docs/**/*.md"))):
        if not {"extending", "api.md", "commands.md"} & set(page.parts):
            yield from re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def keys_in(folder):
    (page,) = folder.glob("docs/**/keys.md")
    return set(re.findall(r"^\| `([^`]+)` \|", page.read_text(), re.MULTILINE))


def test_every_command_in_its_manual_is_accepted(release):
    lines = "".join(blocks(release, "sh")).replace("\\\n", " ").splitlines()
    commands = [re.split(r" [|>] ", line)[0] for line in lines if line.startswith("sublang ")]
    commands = [f"{command} --out DIR" if "policyqa_dev" in command else command for command in commands]  # it omits it
    assert len(commands) > 20
    known = typer.main.get_command(app).commands
    for command in commands:
        name, *arguments = repeat_list_flag(shlex.split(command, comments=True)[1:])
        known[name].make_context(name, arguments)


def test_every_key_in_its_manual_is_still_one(release):
    assert len(keys_in(release.code)) > 100
    assert not keys_in(release.code) - keys_in(tiny.ROOT)


@pytest.mark.exhaustive
def test_every_python_program_in_its_manual_runs(release, stored, monkeypatch, capsys):
    """A tiny recipe stands in for `demo`, whose model would have to be downloaded."""
    shipped = stored / "domains/recipes"
    shutil.copytree(stored / "demo", shipped / "demo")
    shutil.copy(stored / "tiny.yaml", shipped / "demo.yaml")
    monkeypatch.setattr(recipe_files, "SHIPPED", shipped)
    (stored / "runs").mkdir()
    shutil.copy(stored / "mlflow.db", stored / "runs")
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)  # a program sets it
    monkeypatch.setattr(sys, "path", list(sys.path))
    programs = list(blocks(release, "python"))
    assert len(programs) == 2
    for source in programs:
        exec(source, {})
        assert capsys.readouterr().out.startswith("[")
