import csv
import json
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

import sublang
from sublang.config.recipe_files import load_recipe
from sublang.eval.data.benchmark import load_benchmark
from tests import tiny
from tests.pretrain.jobs import wait_for


@pytest.fixture
def own(workdir):
    """A folder of documents, and a table of labels under names of the user's own."""
    (workdir / "my notes").mkdir()
    for number, text in enumerate(tiny.TEXTS):
        (workdir / "my notes" / f"{number}.txt").write_text(text)
    examples = [json.loads(line) for line in (tiny.DEMO / "classify.train.jsonl").read_text().splitlines()]
    with (workdir / "labels.csv").open("w", newline="") as file:
        rows = [
            (number, each["text"], *each.get("labels", [each.get("label")])) for number, each in enumerate(examples)
        ]
        csv.writer(file, delimiter=";").writerows([("Row", "Sentence", "Category"), *rows])
    return workdir


def test_init_finds_the_columns_and_writes_paths_from_the_recipe(own, cli):
    printed = cli("init", "my notes", "--labels", "labels.csv", "--out", "recipes/no.yaml")
    assert "taking sentence for the text and category for the label" in printed.err
    recipe = load_recipe("recipes/no.yaml")
    assert recipe.domain == "no" and recipe.corpus.sources[0].path == str(own / "my notes")
    assert recipe.benchmarks == [str(own / "recipes/no-labels.yaml")]
    assert load_benchmark(recipe.benchmarks[0]).fields == {"text": "sentence", "label": "category"}
    assert "# 40 documents" in Path("recipes/no.yaml").read_text()


@pytest.mark.parametrize("name", ["scientific-cpu", "medical-cpu", "legal-cpu"])
def test_init_and_the_cpu_recipes_pretrain_alike(own, cli, name):
    cli("init", "my notes", "--out", "mine.yaml")
    written, shipped = (
        load_recipe(each).pretrain.model_dump(exclude={"steps", "teacher"}) for each in ("mine.yaml", name)
    )
    assert written == shipped


def test_init_writes_nothing_unless_it_can_work(own, cli):
    (own / "two.csv").write_text(
        "note,ward,outcome\n" + "".join(f"a long note {n},east,good\nit is {n},west,bad\n" for n in range(5))
    )
    (own / "taken.yaml").write_text("mine")
    before = set(own.iterdir())
    for arguments, message in (
        (("my notes", "--labels", "two.csv"), "--set fields.label=NAME"),
        (("my notes", "--out", "taken.yaml"), "exists already"),
        (("my notes/0.txt",), "two or more"),
        ((".",), "Work from outside it"),
        (("absent",), "no such file"),
    ):
        assert message in cli("init", *arguments, status=2).err
    assert set(own.iterdir()) == before
    cli("init", "my notes", "--labels", "two.csv", "--set", "fields.label=outcome")


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_script_without_a_guard_goes_from_documents_to_predictions(own, bert):
    (own / "script.py").write_text(f"""
import pathlib, sys, sublang
recipe = sublang.init("my notes", labels="labels.csv", model={str(bert)!r})
brief = {{"finetune.epochs": 1, "finetune.seeds": 1, "finetune.folds": None, "finetune.refit": False}}
adapted = sublang.run(recipe, settings={{"pretrain.steps": 2, "pretrain.learning_rate": 1e-05, **brief}})
assert [row["model"] for row in adapted.scores][:2] == ["base", "adapted"] and adapted.scores[2]["taught_by"]
assert "cannot tell" in adapted._repr_html_()
tuned = sublang.fine_tune(adapted.model, "my-notes-labels.yaml", out="runs/task", settings=brief)
assert tuned.scores[0]["mean"] == adapted.scores[1]["mean"] and "torch" not in sys.modules
print(len(sublang.Predictor(tuned.model).predict(pathlib.Path("my notes"))))
""")
    finished = tiny.execute([sys.executable, "script.py"])
    assert finished.stdout == "40\n" and "[WARNING]" not in finished.stderr, "DeepSpeed's own log was shown"


@pytest.mark.slow
def test_a_jobs_mistake_is_raised(workdir, bert):
    with pytest.raises(sublang.SublangError, match="this model is given twice"):
        sublang.evaluate([bert, bert], "ncbi_disease")
    with pytest.raises(sublang.SublangError, match=r'finetune.seed: unknown key. Did you mean "seeds"\?'):
        sublang.evaluate(bert, "ncbi_disease", settings={"finetune.seed": 1})


@pytest.mark.slow
def test_an_interrupt_is_raised_once_the_job_has_saved(workdir, bert, request):
    # A shell starts its background jobs with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    log = workdir / "run/pretrain/metrics.jsonl"

    def interrupt():
        wait_for(lambda: log.exists() and log.read_text().count("\n") > 2)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        sublang.run(tiny.write_recipe(workdir, bert, {"steps": 2000, "checkpoint_every": 5000}), out="run")
    assert list((workdir / "run/pretrain/checkpoints").glob("step-*"))


def test_every_public_name_is_in_the_manual():
    page = (tiny.ROOT / "docs" / "how-to" / "python.md").read_text()
    assert not [name for name in sublang.__all__ if f"`{name}" not in page]
