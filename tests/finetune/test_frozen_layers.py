"""Frozen lower layers: a text passes through them once, and what is kept changes no result."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from sublang.config.finetuning import Finetune
from sublang.encoder import frozen
from sublang.encoder.batch import pack
from sublang.encoder.forward import Encoder
from sublang.encoder.load import depths_of, load_model
from sublang.encoder.row import Row
from sublang.errors import SublangError
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.eval.scoring.metrics import official_score
from sublang.finetune.selection.candidates import line_up
from sublang.finetune.selection.data import Data, read_data
from sublang.finetune.training.timing import Pace
from sublang.storage.models import find_model
from tests import tiny
from tests.finetune.test_loop import run, splits_of, trained

CPU = torch.device("cpu")
FAMILIES = ("bert", "roberta", "electra", "distilbert", "modernbert")


def encoder_of(folder):
    return Encoder(load_model(find_model(str(folder)), "mlm", 0).model).eval()


def made_up_rows(count):
    random = np.random.default_rng(0)
    lengths = random.integers(2, 30, count)
    return [Row(random.integers(5, 50, length), np.arange(0, length, 2)) for length in lengths]


def counted_tokens(encoder):
    """The list to which each pass through the lowest layer adds its tokens."""
    passes = []
    lowest = encoder.model.base_model.encoder.layer[0].attention.self.key
    lowest.register_forward_hook(lambda layer, given, result: passes.append(len(result)))
    return passes


@pytest.mark.parametrize("family", FAMILIES)
def test_kept_states_give_the_whole_encoders_output_in_any_batch(model_of, family):
    encoder, rows = encoder_of(model_of(family)), made_up_rows(6)
    rows.append(replace(rows[0], types=np.ones_like(rows[0].ids)))
    kept = frozen.KeptStates(encoder, 1)
    for numbers in ([0, 1, 2], [3, 1, 3, 6], [5, 4, 0], [2, 6]):
        batch = pack([rows[number] for number in numbers], CPU)
        torch.testing.assert_close(kept(batch), encoder.hidden(batch), atol=1e-4, rtol=1e-4)


def test_a_row_is_computed_once_without_dropout_unless_there_is_no_room(bert, monkeypatch):
    encoder, rows = encoder_of(bert), made_up_rows(2)
    first, second = (pack([row], CPU) for row in rows)
    expected = encoder.hidden(first)
    passes = counted_tokens(encoder)
    monkeypatch.setattr(frozen, "KEPT_BYTES", 4 * 32 * len(first.ids))
    kept = frozen.KeptStates(encoder.train(), 1)
    for batch in (first, second, first, second):
        kept(batch)
    assert encoder.training and passes == [len(first.ids), len(second.ids), len(second.ids)]
    encoder.eval()
    torch.testing.assert_close(kept(first), expected)


@pytest.mark.parametrize("family", ["bert", "modernbert", "deberta-v2"])
def test_only_the_weights_above_them_move(model_of, family):
    training, (before, after) = trained(model_of(family), frozen_layers=1)
    moved = {depth for name, depth in depths_of(training.model).items() if not torch.equal(before[name], after[name])}
    assert min(moved) == 2


def test_a_fine_tune_passes_each_text_through_them_once(bert):
    training, _ = trained(bert, 0, frozen_layers=1)
    passes = counted_tokens(training.runner.encoder)
    items = training.task.encode(splits_of("classify").train[:8], Counter())
    for _ in range(3):
        training.step(training.task, items, 1e-3)
    assert passes == [sum(item.tokens for item in items)]


def test_the_teachers_key_freezes_the_teacher_alone(bert):
    benchmark, model = load_benchmark(str(tiny.DEMO / "classify.yaml")), find_model(str(bert))
    settings = Finetune(self_training={"teacher": str(bert), "teacher_frozen_layers": 1})
    data = replace(Data.of(benchmark, read_splits(benchmark), settings), teachers=[model])
    found = {candidate.role: candidate.resolved.frozen_layers for candidate in line_up(data, {"base": model})}
    assert found == {"encoder": None, "teacher": 1, "student": None}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["ner", "classify"])
def test_a_task_is_learnt_through_windows(bert, task):
    splits = splits_of(task)
    outcome = run(bert, splits, frozen_layers=1, max_length=16, epochs=8)
    assert official_score(splits.scoring, splits.test, outcome.predictions) > 90


def test_the_estimate_counts_frozen_layers_once_for_the_rows_that_are_kept():
    splits = replace(splits_of("ner"), test=[])  # 96 and 20 examples
    pace = Pace(0, 0, training=3, reading=1, items=1, tokens=10, layers=12, kept_tokens=1160)
    whole, half = (Finetune(epochs=10, patience=None, frozen_layers=layers) for layers in (None, 6))
    assert pace.plain(splits, whole) == 10 * 308
    assert pace.plain(splits, half) == 10 * 154 + 58
    assert replace(pace, kept_tokens=0).plain(splits, half) == 10 * (154 + 58)


@pytest.mark.parametrize("key", ["frozen_layers", "self_training.teacher_frozen_layers"])
def test_freezing_every_layer_is_refused_by_its_key(cli, workdir, bert, model_of, key):
    teaching = {"self_training": {"teacher": str(model_of("roberta"))}}
    recipe = tiny.write_recipe(workdir, bert, benchmarks=[str(tiny.DEMO / "classify.yaml")], finetune=teaching)
    said = cli("run", recipe, "--out", "run", f"--set=finetune.{key}=2", status=2).err
    assert f"finetune.{key}: " in said and "none would learn" in said
    assert not (workdir / "run/corpus").exists()


def test_a_shallow_teacher_is_checked_against_the_key_that_freezes_it(bert, tmp_path):
    benchmarks = [load_benchmark(str(tiny.DEMO / "classify.yaml"))]
    deep = [find_model(str(tiny.save_model(tmp_path / "deep", num_hidden_layers=4)))]
    teaching = {"teacher": str(bert)}

    with pytest.raises(SublangError, match=r"^finetune\.frozen_layers: .* has 2 layers"):
        read_data(benchmarks, Finetune(frozen_layers=3, self_training=teaching), deep, has_corpus=True)
    settings = Finetune(frozen_layers=3, self_training=teaching | {"teacher_frozen_layers": 1})
    (data,) = read_data(benchmarks, settings, deep, has_corpus=True)
    assert [teacher.name for teacher in data.teachers] == [str(bert)]
