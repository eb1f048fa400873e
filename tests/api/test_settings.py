"""A Python caller's arguments reach the jobs as typed values, and a mistake is named as the caller wrote it."""

from pathlib import Path

import pytest

import sublang
from sublang.config.recipe_files import load_recipe
from sublang.config.typed_yaml import Override


def test_paths_and_tuples_are_converted_and_strings_are_not_parsed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {
        "corpus.sources.0.path": Path("my notes"),
        "benchmarks": (Path("own.yaml"), "chemprot"),
        "finetune": {"learning_rate": (1e-5, 3e-5)},
        "description": "null",
        "name": "1e-5",
    }
    recipe = load_recipe("demo", [Override.from_setting(*each) for each in settings.items()])
    assert recipe.corpus.sources[0].path == str(tmp_path / "my notes")
    assert recipe.benchmarks == [str(tmp_path / "own.yaml"), "chemprot"]
    assert (recipe.finetune.learning_rate, recipe.description, recipe.name) == ([1e-5, 3e-5], "null", "1e-5")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"pretrain.step": 3}}, 'settings["pretrain.step"]: pretrain.step: unknown key. Did you mean'),
        ({"settings": {"pretrain.steps": "3"}}, "settings[\"pretrain.steps\"]: pretrain.steps: got '3'"),
        ({"settings": {"pretrain..steps": 3}}, 'settings["pretrain..steps"]: this is not a key'),
        ({"settings": {"benchmarks": {"chemprot"}}}, 'settings["benchmarks"]: got a set'),
        ({"settings": {"name": "a\0b"}}, 'settings["name"]: it holds a NUL'),
        ({"ranks": 0}, "ranks: got 0"),
    ],
)
def test_a_mistake_is_named_as_the_caller_wrote_it(arguments, message, tmp_path):
    with pytest.raises(sublang.SublangError) as raised:
        sublang.run("demo", out=tmp_path / "run", **arguments)
    assert str(raised.value).startswith(message)
    assert not (tmp_path / "run").exists()
