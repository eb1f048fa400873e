"""Compiled layers against eager ones, on the CPU."""

import json
import os
import shutil
import sysconfig

import pytest
import torch

from sublang.config.recipe import Pretrain
from sublang.encoder.compiling import can_compile
from sublang.pretrain.engine.zero import _compile_layers
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from tests import tiny
from tests.encoder.stock import load
from tests.pretrain.jobs import ONE_STEP, assert_same_run, command, finish, pretrain

HAS_COMPILER = shutil.which("g++") and os.path.exists(f"{sysconfig.get_path('include')}/Python.h")  # noqa: PTH110


def was_compiled(out):
    return json.loads((out / "model/stage.json").read_text())["summary"]["compiled"]


@pytest.mark.skipif(not HAS_COMPILER, reason="needs a C++ compiler and Python's headers")
@pytest.mark.parametrize("family", ["bert", pytest.param("modernbert", marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_compiled_training_gives_eager_losses_from_a_few_graphs(cli, workdir, model_of, family):
    """With dropout, over batches of many shapes, and taken up in the middle of a run."""
    training = {"steps": 6, "dropout": 0.1, "micro_batch_tokens": 128, "diagnostic_tokens": 0}
    recipe, counts = tiny.write_recipe(workdir, model_of(family), training), torch._dynamo.utils.counters["stats"]
    pretrain(cli, recipe, "eager")
    pretrain(cli, recipe, "compiled", ONE_STEP, status=75)
    before = counts["unique_graphs"]
    assert "resuming after step 1" in pretrain(cli, recipe, "compiled", "pretrain.compile=true").err
    assert (was_compiled(workdir / "eager"), was_compiled(workdir / "compiled")) == (False, True)
    assert 3 <= counts["unique_graphs"] - before <= 6
    assert_same_run(workdir / "eager", workdir / "compiled", within=2e-5 if family == "bert" else 1e-4)


@pytest.mark.slow
def test_without_a_compiler_it_warns_once_and_trains_eagerly(cli, workdir, bert):
    recipe = tiny.write_recipe(workdir, bert, {"dropout": 0})
    pretrain(cli, recipe, "eager")
    arguments = command(recipe, workdir / "asked", "pretrain.compile=true")
    said = finish(arguments, workdir / "log", prepare=lose_the_compiler, TORCHINDUCTOR_CACHE_DIR=str(workdir / "cache"))
    assert said.count("could not be compiled") == 1 and "Traceback" not in said
    assert not was_compiled(workdir / "asked")
    assert_same_run(workdir / "eager", workdir / "asked", within=1e-5)


def lose_the_compiler():
    import torch._inductor.config

    torch._inductor.config.cpp.cxx = (None, "absent")


@pytest.mark.parametrize(
    ("device", "settings", "expected"),
    [
        ("cuda", {"steps": 10_000}, True),
        ("cuda", {"steps": 100}, False),
        ("cuda", {"steps": 10_000, "zero_stage": 3}, False),
        ("cuda", {"steps": 10_000, "compile": False}, False),
        ("cpu", {"steps": 10_000}, False),
    ],
)
def test_auto_compiles_long_runs_on_a_gpu(bert, device, settings, expected):
    assert (
        bool(_compile_layers(MaskedLanguageModel(load(bert)), Pretrain(**settings), torch.device(device))) == expected
    )


def test_weights_that_zero_left_unaligned_are_not_compiled():
    layer = torch.nn.Linear(4, 4)
    assert can_compile(layer)
    layer.bias.data = torch.zeros(5)[1:]
    assert not can_compile(layer)


@pytest.mark.parametrize(
    ("assignment", "words"),
    [("pretrain={compile: true, zero_stage: 3}", "or stage 2"), ("pretrain.compile=fast", "auto, true or false")],
)
def test_a_setting_that_cannot_work_is_refused(cli, workdir, bert, assignment, words):
    assert words in pretrain(cli, tiny.write_recipe(workdir, bert), "run", assignment, status=2).err
