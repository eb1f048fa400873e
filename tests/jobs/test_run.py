import json
import os
import re
import shutil

import pytest

from sublang.config.recipe_files import load_recipe
from sublang.errors import SublangError
from sublang.jobs import run as job
from sublang.pretrain.engine import launch
from sublang.runtime import console
from sublang.storage.run_folder import claim
from tests import tiny

BENCHMARKS = [str(tiny.DEMO / f"{kind}.yaml") for kind in ("ner", "qa", "classify")]


def reused(said):
    return set(re.findall(r"^(.*): reused$", said.err, re.MULTILINE))


@pytest.mark.slow
def test_a_run_leaves_results_a_report_and_a_table(cli, workdir, bert):
    recipe = tiny.write_recipe(workdir, bert, benchmarks=BENCHMARKS, description="<script>x</script>")
    said = cli("run", recipe, "--out", "run")
    results = json.loads((workdir / "run/results.json").read_text())
    assert results["format"] == 1
    means = {(row["model"], row["benchmark"]): row["mean"] for row in results["results"]}
    assert len(means) == 6 and all(len(row["scores"]) == 2 for row in results["results"])
    report = (workdir / "run/report.html").read_text()
    for each in results["comparisons"]:
        name = each["benchmark"]
        assert each["difference"] == pytest.approx(means["adapted", name] - means["base", name])
        assert each["low"] <= each["difference"] <= each["high"]
        assert each["high"] - each["difference"] == pytest.approx(each["difference"] - each["low"])
        for shown in (said.out, report):
            assert re.search(
                rf"{name}.*{means['base', name]:.1f}.*{means['adapted', name]:.1f}.*{each['verdict']}", shown
            )
    assert "model-written, model-labelled" in said.err and "tokens/s" in said.err
    assert "<svg" in report and not re.search(r'<script|src=|href="http', report)

    again = cli("run", recipe, "--out", "run")
    assert again.out == said.out == cli("report", "run").out
    assert len(reused(again)) == 4 + 12


@pytest.mark.slow
def test_a_change_reruns_its_stage_and_the_later_ones_and_says_why(cli, workdir, bert):
    corpus = shutil.copy(tiny.DEMO / "corpus.jsonl", workdir)
    recipe = tiny.write_recipe(workdir, bert, benchmarks=BENCHMARKS[:1])
    base, adapted = (f"demo_ner, {model}, seed 0" for model in ("base", "adapted"))
    prepared = {"corpus", "tokenizer", "tokens"}

    def run(*flags):
        return cli("run", recipe, "--out", "run", "--set", "finetune.seeds=1", *flags)

    assert not reused(run())
    weights = (workdir / "run/model/model.safetensors").read_bytes()
    everything = {*prepared, "pretrain", base, adapted}
    assert (
        reused(run("--corpus", corpus, "--set=pretrain.log_every=2", "--set=pretrain.micro_batch_tokens=64"))
        == everything
    )
    assert reused(run("--set=finetune.seeds=2")) == everything

    # Another benchmark means decontaminating again, but the corpus comes out the same.
    assert reused(run(f"--set=benchmarks=[{BENCHMARKS[0]}, {BENCHMARKS[2]}]")) == everything - {"corpus"}
    run()

    said = run("--set=pretrain.steps=5")
    assert reused(said) == {*prepared, base} and "pretrain.steps was 4 and is 5" in said.err
    assert (workdir / "run/model/model.safetensors").read_bytes() != weights
    assert reused(run()) == everything  # the earlier model was shelved, and comes back
    assert (workdir / "run/model/model.safetensors").read_bytes() == weights

    said = run("--set=finetune.epochs=2")
    assert reused(said) == {*prepared, "pretrain"} and "finetune.epochs was 1 and is 2" in said.err
    tiny.write_jsonl(workdir / "corpus.jsonl", [{"text": text} for text in tiny.TEXTS[1:]])
    assert reused(run("--corpus", corpus, "--set=finetune.epochs=2")) == {"tokenizer", base}


@pytest.mark.parametrize(
    ("stage", "made", "absent"), [("corpus", "corpus", "tokenizer"), ("tokenizer", "tokens", "pretrain")]
)
def test_until_stops_there(cli, workdir, bert, stage, made, absent):
    cli("run", tiny.write_recipe(workdir, bert), "--out", "run", "--until", stage)
    assert (workdir / "run" / made / "stage.json").exists() and not (workdir / "run" / absent).exists()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--set=pretrain.stepz=1", 'Did you mean "steps"'),
        ("--set=pretrain.max_length=131", "Set it to 130 or less"),
        ("--set=finetune.max_length=131", "finetune.max_length: 131"),
        ("--set=benchmarks=[ncbi_desease]", 'Did you mean "ncbi_disease"'),
        ("--set=benchmarks=[bad.yaml]", 'bad.conll:1: tag "X"'),
        ("--set=model=./nowhere", "is not a folder"),
        ("--set=model=decoder", "Set it to clm, or choose another model"),
        ("--corpus=nothing/*.txt", "no such file"),
        ("--corpus=.", "would be read too"),
    ],
)
def test_a_mistake_is_refused_before_any_work(cli, workdir, bert, flag, message):
    (workdir / "bad.conll").write_text("word X")
    (workdir / "bad.yaml").write_text("{name: bad, kind: ner, train: bad.conll, test: bad.conll}")
    (shutil.copytree(bert, workdir / "decoder") / "config.json").write_text('{"model_type": "gpt2"}')
    said = cli("run", tiny.write_recipe(workdir, bert), "--out", "run", flag, status=2)
    assert message in said.err and said.err.count("\n") == 1
    assert not (workdir / "run").exists()


def test_a_users_own_files_and_another_jobs_folder_are_left_alone(cli, workdir, bert):
    recipe = tiny.write_recipe(workdir, bert)
    (workdir / "mine/corpus").mkdir(parents=True)
    assert "that sublang did not write" in cli("run", recipe, "--out", "mine", status=2).err
    with claim(workdir / "busy"):
        assert "another job is writing here" in cli("run", recipe, "--out", "busy", status=2).err


def test_a_ranks_error_is_printed_once_and_raised_for_a_python_caller(cli, workdir, bert, monkeypatch):
    def failing_ranks(*_):
        console.error("rank 1: what went wrong")
        return 2

    monkeypatch.setattr(launch, "launch", failing_ranks)
    recipe = tiny.write_recipe(workdir, bert)
    assert cli("run", recipe, "--out", "run", "--ranks", 2, status=2).err == "error: rank 1: what went wrong\n"
    with pytest.raises(SublangError, match=r"^rank 1: what went wrong$"):
        job.run(load_recipe(str(recipe)), workdir / "run", ranks=2)


def test_a_later_format_is_refused(cli, workdir, bert):
    command = ("run", tiny.write_recipe(workdir, bert), "--out", "run", "--until", "corpus")
    cli(*command)
    stamp = workdir / "run/corpus/stage.json"
    stamp.write_text(json.dumps(json.loads(stamp.read_text()) | {"format": 99}))
    assert "written in format 99" in cli(*command, status=2).err


def test_inspect_and_list(cli):
    first = json.loads(cli("inspect", tiny.DEMO / "ner.dev.conll", "--kind", "ner", "--records").out.splitlines()[0])
    assert (list(first), first["words"][0], first["tags"][0]) == (["id", "words", "tags"], "Ramipril", "B-Drug")
    assert json.loads(cli("inspect", tiny.DEMO / "corpus.jsonl", "--kind", "corpus").out)["records"] == 40
    assert {"legal-cpu", "chemprot"} <= set(cli("list").out.split())


def test_records_are_utf_8_in_any_locale(tmp_path):
    path = tiny.write_jsonl(tmp_path / "a.jsonl", [{"text": "5 µg"}])
    command = [tiny.BIN / "sublang", "inspect", path, "--kind", "corpus", "--records"]
    assert "5 µg" in tiny.execute(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, encoding="utf-8").stdout
