"""Two ranks under the real launcher, against one process."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import mlflow
import psutil
import pytest
import torch
from safetensors.torch import load_file

from sublang.cli import without_rank_flag
from sublang.config.recipe_files import load_recipe
from sublang.jobs import run as run_job
from tests import tiny
from tests.pretrain.jobs import assert_same_run

pytestmark = pytest.mark.slow

ROOT = tiny.ROOT


@pytest.fixture(scope="module")
def jobs(tmp_path_factory, empty_store, bert, model_of):
    """Each job's folders from one rank (at stage 0, in one pass) and from two."""
    root = tmp_path_factory.mktemp("ranks")
    shutil.copy(empty_store, root / "mlflow.db")
    training = {"diagnostic_tokens": 0, "dropout": 0, "micro_batch_tokens": 64, "mask_rate": 0.3}
    recipe = tiny.write_recipe(root, bert, training | {"deepspeed_config": tiny.shard_everything(root)})
    short = tiny.write_jsonl(
        root / "short.jsonl", [{"text": f"the dose of the drug is {n} , and it is low ."} for n in range(6)]
    )
    grown = tiny.save_model(root / "grown", kind="AutoModel", extra_tokens=["metformin", "warfarin", "asthma"])
    headless = tiny.save_model(root / "headless", kind="AutoModel")
    distil = ["pretrain.objective=distil", f"pretrain.teacher={model_of('modernbert')}"]
    settings = {
        **{f"distil{stage}": [*distil, f"pretrain.zero_stage={stage}", f"model={headless}"] for stage in (1, 2, 3)},
        "distil_stored": [
            *distil,
            f"model={headless}",
            "pretrain={batch_tokens: 1536, micro_batch_tokens: 512}",
        ],
        "distil_masked": [*distil, "pretrain={zero_stage: 3, activation_checkpointing: true}"],
        **{f"stage{stage}": [f"pretrain.zero_stage={stage}"] for stage in range(4)},
        "modernbert": ["pretrain.zero_stage=3", f"model={model_of('modernbert')}"],
        "frugal": ["pretrain={zero_stage: 3, offload: parameters, activation_checkpointing: true}"],
        "grown": ["pretrain.zero_stage=3", f"model={grown}", "pretrain.head_steps=3"],
        "extended": ["pretrain.zero_stage=3", "tokenizer={mode: extend, new_tokens: 40}", "pretrain.head_steps=3"],
        "rtd": ["pretrain={objective: rtd, zero_stage: 3, head_steps: 2, mask_unit: span}"],
        "plm": ["pretrain={objective: plm, zero_stage: 3}", f"model={model_of('xlnet')}"],
        "t5": [
            "pretrain={objective: denoise, zero_stage: 3, activation_checkpointing: true}",
            f"model={model_of('t5')}",
        ],
        "bart": [
            *("pretrain={objective: denoise, zero_stage: 3, head_steps: 2}", f"model={model_of('bart')}"),
            "tokenizer={mode: extend, new_tokens: 20}",
        ],
        "clm": [
            "pretrain={objective: clm, zero_stage: 2}",
            f"model={model_of('gpt2')}",
            "then=[{pretrain: {steps: 2}}]",
        ],
        # Five training rows and one held out; steps of one row, so that one rank has only filler.
        **{
            f"starved{stage}": [
                *(f"pretrain.zero_stage={stage}", f"corpus.sources.0.path={short}", "corpus.dedup.near=null"),
                *("pretrain.max_length=16", "pretrain.batch_tokens=16", "pretrain.steps=12", "pretrain.mask_rate=0.15"),
            ]
            for stage in (2, 3)
        },
    }
    settings["starved_distil"] = [*settings["starved3"], *distil, f"model={headless}"]
    commands = []
    for name, assignments in settings.items():
        plain = "pretrain={zero_stage: 0, micro_batch_tokens: 999, offload: none, activation_checkpointing: false}"
        alone = load_recipe(str(recipe), [*assignments, plain])
        run_job.run(alone, root / f"{name}-one", "pretrain")
        commands.append([str(recipe), "--out", str(root / f"{name}-two"), *(f"--set={each}" for each in assignments)])
    (root / "commands.json").write_text(json.dumps(commands))
    tiny.execute(tiny.launcher_command(2, "tests.pretrain.scenarios", root / "commands.json"), cwd=ROOT)
    return {name: (root / f"{name}-one", root / f"{name}-two") for name in settings}


def assert_same_losses(one, two):
    assert json.loads((two / "model/stage.json").read_text())["summary"]["ranks"] == 2
    for name in ("step", "tokens", "loss", "heldout_loss", "grad_norm"):
        assert tiny.curve(two, name) == pytest.approx(tiny.curve(one, name), abs=1e-4), name


@pytest.mark.parametrize(
    "name", ["stage0", "stage1", "stage2", "stage3", "modernbert", "frugal", "rtd", "plm", "clm", "t5", "bart"]
)
def test_two_ranks_give_one_ranks_losses(jobs, name):
    """The loss is a mean over all ranks' targets, and held-out masks do not depend on the rank."""
    assert_same_losses(*jobs[name])


@pytest.mark.parametrize("name", ["distil1", "distil2", "distil3", "distil_stored", "distil_masked"])
def test_two_ranks_distil_one_ranks_student(jobs, name):
    assert_same_losses(*jobs[name])
    assert_same_run(*jobs[name], within=1e-4)


def test_a_model_is_resized_and_given_its_head_before_it_is_sharded(jobs):
    """Resizing a model that ZeRO-3 has sharded sets its vocabulary size to 0."""
    assert_same_losses(*jobs["grown"])
    assert_same_losses(*jobs["extended"])
    config = json.loads((jobs["grown"][1] / "model/config.json").read_text())
    assert config["vocab_size"] == len(tiny.wordpiece()) + 3


@pytest.mark.parametrize("name", ["starved2", "starved3", "starved_distil"])
def test_a_rank_with_no_rows_keeps_step(jobs, name):
    """A rank that skips a pass for lack of rows or targets leaves the others waiting for ever."""
    store = json.loads((jobs[name][1] / "tokens/store.json").read_text())
    assert (store["train"]["documents"], store["heldout"]["documents"]) == (5, 1)
    assert_same_losses(*jobs[name])


def test_a_zero_3_export_is_whole_and_tied_without_deepspeed(jobs, bert):
    """ZeRO-3 can save empty tensors, and lose the tied output layer. The unsharded run is the reference."""
    one, two = (folder / "model" for folder in jobs["stage3"])
    program = """
import sys, torch, transformers
sys.modules["deepspeed"] = None
ids = torch.arange(5, 25)[None]
(one, _), (two, report), (base, _) = (
    transformers.AutoModelForMaskedLM.from_pretrained(path, output_loading_info=True) for path in sys.argv[1:]
)
assert not any(report.values()), report
head = two.cls.predictions
assert head.decoder.weight is two.bert.embeddings.word_embeddings.weight and head.decoder.bias is head.bias
for name, trained in head.decoder.named_parameters():
    torch.testing.assert_close(trained, getattr(one.cls.predictions.decoder, name), atol=1e-4, rtol=0)
    assert not torch.allclose(trained, getattr(base.cls.predictions.decoder, name), atol=1e-3)
torch.testing.assert_close(two(ids).logits, one(ids).logits, atol=1e-3, rtol=0)
"""
    tiny.execute([sys.executable, "-c", program, one, two, bert])
    shapes = [
        {name: each.shape for name, each in load_file(path / "model.safetensors").items()} for path in (two, bert)
    ]
    assert shapes[0] == shapes[1]


def watch(command, log, **options):
    """Run to the end, and return every address that the process or its descendants listened on."""
    addresses, deadline = set(), time.monotonic() + 300
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as job:
        while job.poll() is None and time.monotonic() < deadline:
            with suppress(psutil.Error):
                for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]:
                    addresses |= {each.laddr for each in process.net_connections() if each.status == "LISTEN"}
            time.sleep(0.4)
        job.terminate()
    assert job.returncode == 0, log.read_text()
    return addresses


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.exhaustive
def test_the_launcher_needs_no_compiler_listens_on_loopback_and_makes_one_run(workdir, jobs):
    """The launcher adds a rank flag, DeepSpeed tries to compile its operators, and each rank could open a run."""
    recipe = jobs["stage2"][0].parent / "tiny.yaml"
    bare = {
        **os.environ,
        "PATH": str(tiny.BIN),
        "CC": "absent",
        "CXX": "absent",
        "TORCH_EXTENSIONS_DIR": str(workdir / "built"),
    }
    addresses = watch(tiny.launcher_command(2, "sublang.pretrain", recipe, "--out", "run"), workdir / "log", env=bare)
    assert addresses and {address.ip for address in addresses} == {"127.0.0.1"}
    assert not (workdir / "built").exists()
    assert (workdir / "log").read_text().count("corpus: kept") == 1
    assert_same_losses(jobs["stage2"][0], workdir / "run")
    client = mlflow.MlflowClient(f"sqlite:///{workdir}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("sublang").experiment_id])
    assert sorted(run.data.tags["stage"] for run in runs) == ["corpus", "pretrain", "run", "tokenizer", "tokens"]
    assert {run.info.status for run in runs} == {"FINISHED"}


@pytest.mark.exhaustive
def test_two_nodes_give_one_nodes_losses(workdir, jobs):
    (workdir / "hosts").write_text("first slots=1\nsecond slots=1\n")
    flags = ["--hostfile", "hosts", "--no_ssh", "--master_addr", "127.0.0.1", "--master_port", tiny.free_port()]
    job = ["--module", "sublang.pretrain", jobs["stage2"][0].parent / "tiny.yaml", "--out", "run"]
    first, second = ([str(part) for part in (tiny.BIN / "deepspeed", *flags, "--node_rank", n, *job)] for n in (0, 1))
    with subprocess.Popen(second) as other:
        try:
            addresses = watch(first, workdir / "log")
            assert other.wait(60) == 0
        finally:
            other.kill()
    assert {address.ip for address in addresses} == {"127.0.0.1"}
    assert_same_losses(jobs["stage2"][0], workdir / "run")


@pytest.mark.exhaustive
def test_the_ranks_flag_pretrains_in_two_processes_and_goes_on(cli, workdir, jobs):
    recipe = jobs["stage2"][0].parent / "tiny.yaml"
    cli("run", recipe, "--out", "run", "--ranks", 2, "--set", f"benchmarks=[{tiny.DEMO / 'ner.yaml'}]")
    assert_same_losses(jobs["stage2"][0], workdir / "run")
    assert len(json.loads((workdir / "run/results.json").read_text())["results"]) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        "--local_rank=1 pretrain r",
        "pretrain --local-rank=1 r",
        "pretrain r --local_rank 1",
        "--local-rank 1 pretrain r",
    ],
)
def test_the_rank_flag_is_taken_in_any_spelling_and_place(arguments):
    """Launchers add this flag, and a command must not refuse what the user never typed."""
    assert without_rank_flag(arguments.split()) == ["pretrain", "r"]
    assert os.environ["LOCAL_RANK"] == "1"


def test_the_rank_may_come_from_the_environment_alone(cli, workdir, bert, monkeypatch):
    """torchrun passes no rank flag."""
    monkeypatch.setenv("LOCAL_RANK", "0")
    cli("pretrain", tiny.write_recipe(workdir, bert), "--out", "run")
    assert tiny.curve(workdir / "run", "step")[-1] == 4
