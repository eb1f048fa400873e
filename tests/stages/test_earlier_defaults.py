"""A folder that the first release began goes on with that release's settings."""

import json

import pytest

from sublang.config.recipe import load_recipe
from sublang.stages.earlier_defaults import settings_for
from sublang.storage.run_folder import claim


def pretraining(out, *recipe):
    settings = settings_for(out, load_recipe(*recipe)).pretrain
    return settings.mask_rate, settings.learning_rate, settings.warmup


@pytest.fixture
def old(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 1, "id": "a", "command": "run"}))
    return tmp_path


@pytest.mark.parametrize("name", ["scientific-cpu", "medical-cpu", "legal-cpu"])
def test_a_cpu_recipe_keeps_its_first_settings_only_in_a_folder_of_the_first_release(old, name):
    with claim(old / "new"):
        assert pretraining(old / "new", name) == (0.15, 3e-4, 0.06)
    assert pretraining(old, name) == (0.25, 6e-4, 0.2)


def test_what_the_user_set_holds_there_even_if_it_is_todays_value(old):
    (mine := old / "mine.yaml").write_text("extends: legal-cpu\npretrain: {mask_rate: 0.15}\n")
    assert pretraining(old, str(mine), ["pretrain.learning_rate=3e-4"]) == (0.15, 3e-4, 0.2)


def test_other_recipes_pretrain_there_as_anywhere(old):
    assert pretraining(old, "demo") == pretraining(old / "new", "demo")
