"""How `init` spends its time, against a stand-in for the machine and then on tiny models."""

from dataclasses import replace
from pathlib import Path

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from sublang.config.catalogue import large_encoders, listed_encoders, small_encoder
from sublang.config.recipe import Finetune, Pretrain
from sublang.config.recipe_files import load_recipe
from sublang.errors import SublangError
from sublang.jobs import machine
from sublang.jobs.budget import Means, seconds_in, spend
from sublang.storage.models import find_model
from tests import tiny
from tests.jobs.test_best import rows_of

LAPTOP = Means("small", ("a", "b", "c"), False, False, 3_000_000, 12, examples=200, epoch_steps=13, self_trains=True)


def cost(budget):
    """Seconds, roughly as on one core."""
    epochs = (budget.epochs or 20) * (budget.train_size or 200) / 200
    base = 3 * epochs * (1 if budget.models == ("small",) else 5) / (2 if budget.frozen_layers else 1)
    student = budget.passages / 25
    seeds = budget.seeds * (base * (2 if budget.steps else 1) + student) * (budget.folds or 1)
    teacher = 15 * (budget.teacher_epochs or 20) * (budget.teacher_seeds or 1) if budget.teachers else 0
    teacher /= 2 if budget.teacher_frozen_layers else 1
    race = 10 * len(budget.models + budget.teachers) * budget.races
    return 20 + seeds + teacher + race + budget.steps + student * budget.refit + 50 * budget.steer


@pytest.mark.parametrize(("time", "seconds"), [("90s", 90), ("10m", 600), ("1.5h", 5400), ("1h 30min", 5400)])
def test_a_time_is_read_with_its_units(time, seconds):
    assert seconds_in(time) == seconds


@pytest.mark.parametrize("time", ["30", "0m", "-5m", "soon", "", "5 days"])
def test_anything_else_is_no_time(time):
    with pytest.raises(SublangError, match="--time"):
        seconds_in(time)


@given(st.integers(60, 3600), st.booleans())
def test_a_run_fits_its_time_and_uses_most_of_it(seconds, small_test):
    budget = spend(seconds, replace(LAPTOP, small_test=small_test), cost)
    assert 0.85 * seconds * (seconds > 240) <= cost(budget) <= seconds
    assert not (budget.folds and budget.races)
    Finetune.model_validate(budget.finetune_keys())
    Pretrain.model_validate(budget.pretrain_keys())


def test_time_goes_to_the_teacher_then_to_distillation_and_only_then_to_seeds():
    minute, five, twenty, hour = (spend(60 * minutes, LAPTOP, cost) for minutes in (1, 5, 20, 60))
    assert minute.models == ("small",) and not (minute.teachers or minute.passages or minute.steps)
    assert five.teachers == LAPTOP.large and five.passages and not five.steps and five.seeds == 1
    assert (twenty.objective, twenty.steps, twenty.seeds) == ("distil", 500, 1)
    assert hour.steps == 500 and hour.seeds >= 3


def test_on_a_cpu_a_large_encoder_is_half_frozen_only_if_it_would_not_fit_otherwise():
    def keys(seconds, **changes):
        return Finetune.model_validate(spend(seconds, replace(LAPTOP, **changes), cost).finetune_keys())

    short, long = keys(190), keys(300)
    assert (short.self_training.teacher_frozen_layers, short.self_training.teacher_rate) == (6, 2e-4)
    assert (long.self_training.teacher_frozen_layers, long.self_training.teacher_rate) == (None, 1e-4)
    assert short.frozen_layers is None  # the student's
    assert (keys(130).frozen_layers, keys(130).learning_rate) == (6, 2e-4)
    assert keys(130, has_gpu=True).frozen_layers is keys(130, self_trains=False).frozen_layers is None


def test_a_large_encoder_is_the_base_on_a_gpu_or_where_it_cannot_teach():
    for means in (replace(LAPTOP, has_gpu=True), replace(LAPTOP, self_trains=False)):
        assert spend(3600, means, cost).models == LAPTOP.large
    assert spend(3600, replace(LAPTOP, has_gpu=True, is_given=True), cost).models == ("small",)


@pytest.mark.parametrize(
    ("has_gpu", "tokens", "steps"), [(True, 250_000, 1526), (False, 250_000, 0), (True, 20_000, 0)]
)
def test_mlm_is_written_only_where_it_can_pay(has_gpu, tokens, steps):
    means = replace(LAPTOP, large=(), is_given=True, has_gpu=has_gpu, text_tokens=tokens)
    assert spend(36_000, means, cost).steps == steps


@pytest.mark.parametrize(("tokens", "seconds", "steps"), [(20, 3600, 20), (25_600, 3600, 100), (10**7, 3600, 500)])
def test_without_labels_it_distils_for_four_passes_within_limits(tokens, seconds, steps):
    budget = spend(seconds, Means("small", ("a", "b"), False, False, tokens), cost)
    assert (budget.objective, budget.teachers, budget.steps) == ("distil", ("a",), steps)
    assert budget.task_weight(10**6) == 0.33 and budget.task_weight(budget.tokens / 104) == 0.04


def test_too_many_labels_for_the_time_are_sampled():
    means = replace(LAPTOP, examples=20_000, epoch_steps=1250)
    budget = spend(100, means, lambda budget: budget.epochs * (budget.train_size or 20_000) / 100)
    assert budget.epochs == 1 and 8000 < budget.train_size <= 9700


def test_a_domains_encoders_come_before_the_general_ones(cli):
    assert "legal" in large_encoders("legal")[0] and large_encoders("legal")[1:] == large_encoders("general")
    assert small_encoder() not in large_encoders(None)
    assert large_encoders("legal", has_gpu=False) == [name for name in large_encoders("legal") if "Modern" not in name]
    assert 'Did you mean "medical"' in cli("init", tiny.DEMO / "corpus.jsonl", "--domain", "medicl", status=2).err
    listed = cli("list").out
    assert all(encoder.name in listed and encoder.licence in listed for encoder in listed_encoders())


@pytest.mark.parametrize(("layers", "first", "taught"), [(6, 1996, True), (12, 1996, False), (6, 5, False)])
def test_only_a_small_model_with_a_general_english_vocabulary_is_taught(tmp_path, layers, first, taught):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{n}" for n in range(5, first)), "the", "of", "and"]
    transformers.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained(tmp_path)
    transformers.BertConfig(num_hidden_layers=layers).save_pretrained(tmp_path)
    assert machine._can_be_taught(find_model(str(tmp_path), weights=False)) == taught


def init(cli, rows, *flags):
    tiny.write_jsonl(Path("labels.jsonl"), rows)
    said = cli("init", tiny.DEMO / "corpus.jsonl", "--labels", "labels.jsonl", "--out", "own.yaml", *flags).err
    return load_recipe("own.yaml"), said


@pytest.mark.parametrize(("size", "rare", "folds"), [(600, 300, 3), (1500, 31, 3), (1500, 300, None), (1500, 4, None)])
def test_with_no_race_a_test_set_that_is_too_small_is_cross_validated(cli, workdir, bert, size, rare, folds):
    rows = [{"text": f"note {n}", "label": "rare" if n < rare else "common"} for n in range(size)]
    recipe, _ = init(cli, rows, "--model", bert, "--time", "10h")
    assert (recipe.finetune.folds, recipe.finetune.refit) == (folds, bool(folds))


def test_a_short_time_leaves_stages_out_and_the_recipe_says_so(cli, workdir):
    recipe, said = init(cli, rows_of(60, 0), "--time", "1s")
    assert "the shortest useful run" in said and not (recipe.pretrain.steps or recipe.finetune.self_training)
    text = Path("own.yaml").read_text()
    assert "Self-training is left out" in text and "distilling a larger encoder does not fit" in text


@pytest.mark.slow
def test_a_recipe_with_every_stage_runs(cli, workdir, model_of):
    recipe, _ = init(cli, rows_of(60, 0), "--time", "10h", "--domain", "legal")
    teachers = [str(model_of("roberta")), str(model_of("electra"))]
    assert recipe.domain == "legal" and recipe.pretrain.teacher == recipe.finetune.self_training.teacher == teachers
    assert recipe.corpus.sources[1].benchmark == recipe.benchmarks[0] and recipe.steer and recipe.finetune.refit
    fewer = (
        "pretrain.steps=2",
        "finetune={seeds: 1, epochs: 1}",
        "finetune.self_training={teacher_epochs: 1, epochs: 1}",
    )
    command = ("run", "own.yaml", "--out", "out", "--set=corpus.workers=1", *(f"--set={change}" for change in fewer))
    assert "for the race" in cli(*command, "--plan").out
    assert "in out/best/labels" in cli(*command).out
    assert "pain" in cli("predict", "out", tiny.DEMO / "corpus.jsonl").out
