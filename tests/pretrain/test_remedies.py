"""Every objective from the recipe to a score, with phases, diagnostics and sweeps."""

import json
import re

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import cosine_similarity, cross_entropy

from sublang.config.recipe_files import load_recipe
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.diagnostics.measurements import _span_gap, diagnose
from sublang.pretrain.diagnostics.warnings import find_warnings
from sublang.pretrain.engine.world import join
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.runtime import stopping
from sublang.storage.artifacts import read_log
from tests import tiny
from tests.pretrain import jobs

pytestmark = pytest.mark.slow

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
BENCHMARKS = [str(tiny.DEMO / f"{kind}.yaml") for kind in ("classify", "ner", "qa")]
BRIEF = {"seeds": 1, "epochs": 1, "precision": "fp32"}
ENOUGH = BRIEF | {"epochs": 24, "patience": None, "learning_rate": 3e-3}  # for a tiny model to score above 0


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize(
    ("objective", "architecture", "kind", "stage", "share"),
    [
        ("rtd", "electra", "AutoModelForPreTraining", 2, 1),
        ("plm", "xlnet", "AutoModelForCausalLM", 1, 0.14),
        ("clm", "gpt2", "AutoModelForCausalLM", 3, 0.92),
    ],
)
@pytest.mark.exhaustive
def test_from_scratch_it_learns_resumes_exactly_exports_and_is_scored(
    workdir, cli, bert, objective, architecture, kind, stage, share
):
    training = {
        "objective": objective,
        "zero_stage": stage,
        "steps": 12,
        "learning_rate": 3e-3,
        "diagnostic_tokens": 300,
    }
    scratch = {"model_type": architecture, **SIZES}
    recipe = tiny.write_recipe(workdir, bert, training, from_scratch=scratch, benchmarks=BENCHMARKS, finetune=ENOUGH)
    cli("run", recipe, "--out", "whole")
    jobs.pretrain(cli, recipe, "broken", jobs.ONE_STEP, status=stopping.TIME_IS_UP)
    assert "resuming after step 1" in jobs.pretrain(cli, recipe, "broken").err
    jobs.assert_same_run(workdir / "whole", workdir / "broken")

    results = results_in(workdir / "whole")
    summary = results["pretrain"]
    assert summary["heldout_loss_after"] < summary["heldout_loss_before"] - 0.1
    assert summary["gradient_share"] == pytest.approx(share, abs=0.03)
    assert (
        summary["diagnostics"]
        == json.loads((workdir / "broken/model/stage.json").read_text())["summary"]["diagnostics"]
    )
    scores = [row["mean"] for row in results["results"] if row["model"] in ("base", "adapted")]
    assert len(scores) == 6 and all(0 < score <= 100 for score in scores)
    # An encoder whose hidden states have collapsed cannot fit even its training sentences' tags.
    log = read_log(workdir / "whole/finetune/adapted/demo_ner/seed-0/metrics.jsonl")
    assert log[-1]["loss"] < 0.6 * log[0]["loss"]
    _, report = getattr(transformers, kind).from_pretrained(workdir / "whole/model", output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    assert ("on replaced tokens" in (workdir / "whole/report.html").read_text()) == (objective == "rtd")
    refusal = cli("fill", workdir / "whole/model", "the ___", status=2).err
    assert ("its generator" if objective == "rtd" else "objective: mlm") in refusal


def test_phases_follow_each_other_and_keep_their_generator(workdir, cli, bert):
    notes = tiny.write_jsonl(workdir / "task.jsonl", [{"text": text} for text in tiny.TEXTS[:20]])
    then = [{"corpus": {"sources": [{"path": notes.name}]}, "pretrain": {"max_length": 64, "learning_rate": 1e-9}}]
    training = {"objective": "rtd", "diagnostic_tokens": 0}
    recipe = tiny.write_recipe(workdir, bert, training, then=then, benchmarks=BENCHMARKS[:1], finetune=BRIEF)
    refused = cli("run", recipe, "--out", "run", "--set=then.0.pretrain.max_length=200", status=2)
    assert "200 is more than" in refused.err and not (workdir / "run").exists()
    assert "2 of 2" in cli("run", recipe, "--out", "run", "--plan", "--until", "pretrain", "--set=pretrain.steps=4").out

    assert cli("run", recipe, "--out", "run").err.count("has no RTD head") == 1
    for place in ("model", "model/generator"):
        first, last = (jobs.load_file(workdir / out / place / "model.safetensors") for out in ("run/earlier/1", "run"))
        torch.testing.assert_close(first, last, atol=1e-6, rtol=0)
    results = results_in(workdir / "run")
    assert (results["earlier"][0]["corpus"]["read"], results["corpus"]["read"]) == (40, 20)
    assert results["run"]["base_model"] == str(bert)
    assert load_recipe(str(workdir / "run/recipe.yaml")) == load_recipe(str(recipe))
    assert cli("run", recipe, "--out", "run").err.count("pretrain: reused") == 2


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("pretrain.objective=plm", "plm needs XLNet, and .* is a bert model. Set it to mlm or distil or rtd"),
        ("pretrain.objective=clm", "clm needs a decoder such as GPT-2"),
        ("from_scratch.model_type=xlnet", "Set it to plm"),
        ("from_scratch.hiden_size=8", 'from_scratch.hiden_size: .* "hidden_size"'),
        ("from_scratch.hidden_size=30", "no bert model can be built"),
        ("from_scratch.max_position_embeddings=16", "pretrain.max_length: 32 is more"),
        ("pretrain={objective: rtd, generator: ./other}", "cannot share embeddings"),
        ("pretrain.mask_shares.mask=1.0", "add up to 1.2"),
        ("pretrain.mask_rate=[0.3, 2]", "at most 1"),
        ("pretrain.terms=absent.txt", "absent.txt"),
        ("then=[{pretrain: {stepz: 3}}]", r"--set then=.*: then.0: pretrain.stepz: unknown key"),
        ("then=[{seed: 1}]", "seed cannot be changed here"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(workdir, cli, bert, model_of, assignment, message):
    (workdir / "other").symlink_to(model_of("roberta"))
    refused = cli("run", tiny.write_recipe(workdir, bert), "--out", "run", "--set", assignment, status=2)
    assert re.search(message, refused.err) and not (workdir / "run").exists()


def test_diagnostics_equal_the_stock_models_figures_and_reach_mlflow(workdir, cli, bert):
    training = {"terms": ["the", "of the"], "steps": 1, "learning_rate": 1e-9, "diagnostic_tokens": 8192}
    path = tiny.write_recipe(workdir, bert, training)
    assert "No learning" in jobs.pretrain(cli, path, "run").err
    recipe, model = load_recipe(str(path)), transformers.AutoModelForMaskedLM.from_pretrained(bert)
    feed = Feed(workdir / "run/tokens", Vocabulary.load(bert), recipe.corpus, recipe.pretrain, 0, join())
    found, losses, shifts = diagnose(MaskedLanguageModel(model), feed), {}, []
    for number, ids in enumerate(feed.heldout_text(8192)):
        row = feed.as_heldout(ids, number)
        with torch.no_grad():
            clean, shown = (model(torch.tensor(each)[None], output_hidden_states=True) for each in (ids, row.ids))
        shifts += (1 - cosine_similarity(clean.hidden_states[-1][0], shown.hidden_states[-1][0]))[
            row.ids != ids
        ].tolist()
        for at in row.targets:
            loss = float(cross_entropy(shown.logits[0, at], torch.tensor(ids[at])))
            losses.setdefault("all", []).append(loss)
            if row.ids[at] == feed.vocabulary.mask_id:
                losses.setdefault("masked", []).append(loss)
            if feed.vocabulary.backend.decode(ids[at : at + 2].tolist()).startswith(("the ", "of the")):
                losses.setdefault("terms", []).append(loss)
    for name, own in losses.items():
        assert (found["targets"][name]["count"], found["targets"][name]["loss"]) == pytest.approx(
            (len(own), np.mean(own)), rel=1e-5
        )
    assert len(losses) == 3 and found["hidden_shift"]["corrupted"] == pytest.approx(np.mean(shifts), rel=1e-4)

    # Three tokens hold only two spans, so the gap is a mean over so many of one and so many of the other.
    ids = feed.vocabulary.single.ids(np.array([90, 120, 150]))

    def loss_at(at, *hidden):
        shown = torch.tensor(ids).index_fill(0, torch.tensor(hidden), feed.vocabulary.mask_id)
        return cross_entropy(model(shown[None]).logits[0, at], torch.tensor(ids[at])).item()

    with torch.no_grad():
        one, other = ((loss_at(at + 1, at, at + 1) - loss_at(at + 1, at + 1)) / 2 for at in (1, 2))
        spans = _span_gap(MaskedLanguageModel(model), feed, [ids], 1000)
    assert np.isclose(np.linspace(one, other, spans["count"] + 1), spans["gap"], rtol=0, atol=1e-5).sum() == 1

    run, _ = jobs.tracked(f"sqlite:///{workdir / 'mlflow.db'}", workdir / "run", "pretrain")
    assert run.data.metrics["pretrain/diagnostics/before/spans/gap"] == pytest.approx(found["spans"]["gap"], abs=1e-5)
    assert run.data.tags["warning.1"].startswith("No learning")


def scored(loss, accuracy=0.5):
    return {"loss": loss, "accuracy": accuracy}


@pytest.mark.parametrize(
    ("heldout", "after", "expected"),
    [
        ((3, 2.5, 2), {"targets": {"general_text": scored(2.1)}}, []),
        ((3, 3, 3), {}, ["No learning"]),
        ((3, 2, 2.5), {}, ["Overfitting"]),
        ((3, 2.5, 2), {"targets": {"general_text": scored(2.6)}}, ["Forgetting"]),
        ((3, 2.5, 2), {"samples_right": 0.5, "targets": {"detecting_replaced": scored(1)}}, []),
        (
            (3, 2.5, 2),
            {"samples_right": 0.01, "targets": {"detecting_replaced": scored(1)}},
            ["The generator is too weak"],
        ),
        (
            (3, 2.5, 2),
            {"samples_right": 0.6, "targets": {"detecting_replaced": scored(1, 0)}},
            ["The generator is too strong"],
        ),
        (
            (3, 2.5, 2),
            {"samples_right": 0.06, "targets": {"detecting_replaced": scored(1, 0)}},
            ["The discriminator has not learnt"],
        ),
    ],
)
def test_the_usual_failures_are_named(heldout, after, expected):
    log = [{"step": step, "heldout_loss": loss, "loss": 3 - step} for step, loss in enumerate(heldout)]
    assert [
        line.split(":")[0] for line in find_warnings(log, {"targets": {"general_text": scored(2)}}, after)
    ] == expected


def test_a_sweep_gives_equal_flops_shares_stages_and_keeps_losses_apart(workdir, cli, bert):
    variants = {
        "mlm": {},
        "mlm <30%>": {"pretrain": {"mask_rate": 0.3}},
        "rtd": {"pretrain": {"objective": "rtd"}},
        "longer": {"pretrain": {"steps": 30}},
    }
    sweep, training = {"equal": "flops", "variants": variants}, {"steps": 20, "diagnostic_tokens": 100, "log_every": 10}
    recipe = tiny.write_recipe(workdir, bert, training, sweep=sweep, benchmarks=BENCHMARKS[:1], finetune=BRIEF)
    assert cli("sweep", recipe, "--out", "run").err.count("shared with mlm") == 9
    results = results_in(workdir / "run")
    first, denser, rtd, longer = results["sweep"]["variants"]
    assert first["steps"] > denser["steps"] > rtd["steps"] and longer["steps"] == 30
    assert [each["flops"] / first["flops"] for each in (denser, rtd, longer)] == pytest.approx([1, 1, 1.5], rel=0.06)
    assert first["loss_group"] == denser["loss_group"] == longer["loss_group"] != rtd["loss_group"]
    assert [row["model"] for row in results["results"]] == ["base", *variants]
    page = (workdir / "run/report.html").read_text()
    assert "pretraining FLOPs" in page and "<30%>" not in page
    assert page.count("<th>held-out mlm loss") == page.count("<th>held-out rtd loss") == 1
    assert cli("sweep", recipe, "--out", "run").err.count("pretrain: reused") == 4


def test_a_grid_of_variants_gets_equal_tokens(workdir, cli, bert):
    recipe = tiny.write_recipe(workdir, bert, {"diagnostic_tokens": 0}, benchmarks=BENCHMARKS[:1], finetune=BRIEF)
    assert "needs two or more" in cli("sweep", recipe, "--out", "run", status=2).err
    assert "--vary" in cli("sweep", recipe, "--out", "run", "--vary", "pretrain.stepz=[1, 2]", status=2).err
    grid = ["sweep", recipe, "--out", "run", "--vary", "pretrain.batch_tokens=[256, 128]", "--set"]
    assert "is no variant" in cli(*grid, "sweep.contrasts={batch_tokens 256: control}", status=2).err
    assert "against" in cli(*grid, "sweep.contrasts={batch_tokens 256: batch_tokens 128}").out
    (contrast,), (_, one, other) = (
        results_in(workdir / "run")["sweep"]["contrasts"],
        results_in(workdir / "run")["results"],
    )
    assert (contrast["baseline"], contrast["difference"]) == (
        other["model"],
        pytest.approx(one["mean"] - other["mean"]),
    )
    found = [(each["model"], each["steps"]) for each in results_in(workdir / "run")["sweep"]["variants"]]
    assert found == [("batch_tokens 256", 4), ("batch_tokens 128", 8)]


def test_a_sweeps_budget_covers_all_of_a_variants_phases(workdir, cli, bert):
    tiny.write_jsonl(workdir / "task.jsonl", [{"text": text} for text in tiny.TEXTS[:20]])
    task = [{"corpus": {"sources": [{"path": "task.jsonl"}]}, "pretrain": {"steps": 4, "batch_tokens": 128}}]
    sweep = {"equal": "tokens", "variants": {"both": {}, "domain": {"then": []}, "task": {"then": task}}}
    others = {"then": [{"pretrain": {"steps": 8}}], "sweep": sweep, "benchmarks": BENCHMARKS[:1], "finetune": BRIEF}
    recipe = tiny.write_recipe(workdir, bert, {"diagnostic_tokens": 0}, **others)
    said = cli("sweep", recipe, "--out", "run").err
    assert re.findall(r"sweep: (.*) steps", said) == ["both, 4 + 8", "domain, 12", "task, 8 + 8"]
    results = results_in(workdir / "run")
    assert [each["tokens"] for each in results["sweep"]["variants"]] == pytest.approx([12 * 256] * 3, rel=0.03)
    assert [row["model"] for row in results["results"]] == ["base", "both", "domain", "task"]
    assert json.loads((workdir / "run/variants/task/corpus/stage.json").read_text())["summary"]["read"] == 20
    assert cli("sweep", recipe, "--out", "run").err.count("pretrain: reused") == 5


def test_a_new_heads_steps_resume_to_the_same_weights(workdir, cli):
    headless = tiny.save_model(workdir / "headless", kind="AutoModel")
    recipe = tiny.write_recipe(workdir, headless, {"steps": 2, "head_steps": 3, "diagnostic_tokens": 0})
    jobs.pretrain(cli, recipe, "whole")
    assert "head: saved step 1" in jobs.pretrain(cli, recipe, "broken", jobs.ONE_STEP, status=stopping.TIME_IS_UP).err
    assert "head: resuming after step 1" in jobs.pretrain(cli, recipe, "broken").err
    jobs.assert_same_run(workdir / "whole", workdir / "broken")
    assert not list(workdir.glob("broken/pretrain/*checkpoints/*"))
