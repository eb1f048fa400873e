"""Two fine-tunes share a key if, and only if, they train alike."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sublang.config.finetuning import Finetune
from sublang.encoder.device import pick_device, pick_precision
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.finetune.selection.candidates import line_up, planned_fits
from sublang.finetune.selection.data import Data
from sublang.storage.models import find_model
from tests import tiny

BENCHMARK = load_benchmark(str(tiny.DEMO / "classify.yaml"))
SPLITS = read_splits(BENCHMARK)
NATIVE = pick_precision("auto", pick_device(), "precision")
(USUAL_RATE,) = Finetune().rates(32, "classify")
WEIGHS = SPLITS.scoring.metric == "macro_f1"
# For each key, groups of values. Those of one group train alike, and those of two groups do not.
GROUPS = {
    "seeds": [[1, 5]],
    "max_seeds": [[None, 6]],
    "margin": [[1.0, 2.0]],
    "per_device": [[None, 2]],
    "keep_best": [[True, False]],
    "simple_models": [[True, False]],
    "finalists": [[1, 2]],
    "passage_prefix": [[None], ["passage: "]],
    "refit": [[False]],  # a fine-tune of its own
    "learning_curve": [[[], [8]]],
    "self_training": [[None, {"epochs": 2}]],
    "by_benchmark": [[{}, {"other": {"epochs": 1}}]],
    "precision": [["auto", NATIVE], ["bf16" if NATIVE == "fp32" else "fp32"]],
    "learning_rate": [[None, USUAL_RATE, [USUAL_RATE]], [7e-7, [7e-7, 7e-7]]],
    "max_length": [[None, 130], [32]],
    "class_weights": [[None, WEIGHS], [not WEIGHS]],
    "epochs": [[10], [12]],
    "average_epochs": [[None, 3], [1], [2]],
    "train_size": [[None, len(SPLITS.train), 1000], [8], [9]],
    "dev_size": [[None, 1000], [3]],
    "test_size": [[None, 1000], [3]],
    "dev_only": [[None, False]],
    "folds": [[None]],
    "patience": [[None], [3]],
    "batch_size": [[4], [8]],
    "head_rate": [[1.0], [10.0]],
    "layer_decay": [[1.0], [0.8]],
    "frozen_layers": [[None], [1]],
    "warmup": [[0.0], [0.1]],
    "weight_decay": [[0.0], [0.01]],
    "mlm_weight": [[0.0], [1.0]],
    "restarts": [[0], [2]],
    "read_at": [["first"], ["mean"]],
    "calibrate": [[False], [True]],
    "cutoff": [[None], [0.3], [{"a": 0.3}]],
    "empty_windows": [[None], [2]],
    "instruction": [[None], ["query: "]],
}


@pytest.fixture(scope="module")
def key_of(bert):
    model = find_model(str(bert))

    def key(keys, splits=SPLITS):
        encoder, *_ = line_up(Data.of(BENCHMARK, splits, Finetune(**keys)), {"base": model})
        return planned_fits([encoder], Path("out"), 0)[0].stage.key

    return key


def test_every_setting_is_tried():
    assert GROUPS.keys() == Finetune.model_fields.keys()


@settings(max_examples=15)
@given(st.data())
def test_settings_share_a_key_exactly_when_they_train_alike(key_of, data):
    groups = {name: data.draw(st.sampled_from(choices)) for name, choices in GROUPS.items()}
    one, alike = ({name: data.draw(st.sampled_from(group)) for name, group in groups.items()} for _ in range(2))
    key = key_of(one)
    assert key_of(alike) == key
    for name, choices in GROUPS.items():
        for other in (group for group in choices if group is not groups[name]):
            assert key_of(alike | {name: other[0]}) != key, name


def test_the_examples_decide_the_key_whatever_read_them(key_of):
    changed = [replace(SPLITS.train[0], id="other"), *SPLITS.train[1:]]
    keys = [key_of({}), key_of({}, replace(SPLITS, train=changed)), key_of({"dev_only": True}), key_of({"folds": 2})]
    assert len(set(keys)) == len(keys)
    assert key_of({}, replace(SPLITS, notes={"offsets_repaired": 1})) == keys[0]
