"""Chooses model/ among pretraining's snapshots and their mixes with the base, by short fine-tunes scored on dev."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from sublang.config.recipe import Finetune
from sublang.config.steering import Steer
from sublang.eval.data.folds import cross_validated
from sublang.eval.data.splits import Splits
from sublang.eval.scoring.summaries import Candidate, Steering
from sublang.runtime import console
from sublang.stages.best import dev_mean
from sublang.stages.keys import Plan
from sublang.stages.pretraining import restore_last_weights, snapshot_stage
from sublang.stages.scoring import worker_pool
from sublang.stages.trials import BenchmarkSetup, ScoringSetup, Trials
from sublang.storage.artifacts import STAMP, Stage
from sublang.storage.models import ModelFiles, find_model
from sublang.storage.publishing import link_into, own_files


def steer(plan: Plan, settings: Steer, base: ModelFiles, splits: Sequence[Splits], setup: ScoringSetup) -> Steering:
    """Probe the base and each candidate, and put the best of the candidates in model/."""
    last, steps = plan.pretrain, plan.recipe.pretrain.steps
    stages = {step: snapshot_stage(plan, step) for step in settings.snapshot_steps(steps)}
    if lacking := [step for step, stage in stages.items() if not stage.finished]:
        console.warn(f"steer: pretraining had passed {len(lacking)} of the snapshots before they were asked for.")
    stages = {step: stage for step, stage in stages.items() if stage.finished} | {steps: last}

    with worker_pool([base], len(splits), setup) as pool:
        tasks = [
            BenchmarkSetup(each, _probed(each.name, own, setup.settings), _probing(setup, each.name, settings), pool)
            for each, own in zip(plan.benchmarks, splits, strict=True)
        ]

        def probe(name: str, model: ModelFiles, step: int, share: float = 1.0) -> Candidate:
            tokens = round(last.summary["tokens"] * step / steps)
            return Candidate(name=name, step=step, tokens=tokens, share=share, **_dev_scores(tasks, name, model))

        start, found = probe("base", base, 0, 0.0), []
        for step, stage in stages.items():
            found.append((probe(f"step-{step}", find_model(str(stage.folder)), step), stage))
        best, source = _best(found)
        for share in settings.mixes:
            mixed = _mix_stage(plan, base, source, f"{best.name}-mix-{share:g}", share)
            found.append((probe(mixed.name, find_model(str(mixed.folder)), best.step, share), mixed))

    best, source = _best(found)
    _hand_on(plan, source)
    result = Steering(chosen=best.name, candidates=[start, *(each for each, _ in found)])
    console.note(f"steer: {result.sentence}")
    setup.parent.log_metrics(("probe/dev_score", each.dev_score, each.step) for each in result.along_the_way)
    return result


def probe_settings(given: Finetune, settings: Steer) -> Finetune:
    size = settings.probe_examples
    changes = {"seeds": settings.probe_seeds, "epochs": settings.probe_epochs, "patience": None, "dev_only": True}
    sizes = {key: min(getattr(given, key) or size, size) for key in ("train_size", "dev_size")}
    rate = given.learning_rate[0] if isinstance(given.learning_rate, list) else given.learning_rate
    unset = dict.fromkeys(("folds", "test_size", "self_training", "max_seeds")) | {"refit": False}
    return given.model_copy(update={**changes, **sizes, **unset, "learning_rate": rate})


def _probed(name: str, splits: Splits, settings: Finetune) -> Splits:
    """Under cross-validation, only the folds' own dev set is never scored."""
    if not (folds := settings.of_benchmark(name).folds):
        return splits
    first = cross_validated(name, splits, folds, None, None).parts[0]
    return replace(first, revision=splits.revision | {"first fold of": str(folds)})


def _probing(setup: ScoringSetup, benchmark: str, settings: Steer) -> ScoringSetup:
    return replace(setup, settings=probe_settings(setup.settings.of_benchmark(benchmark), settings), keeps_best=False)


def _dev_scores(tasks: Sequence[BenchmarkSetup], name: str, model: ModelFiles) -> dict[str, Any]:
    probes = [Trials(on, f"probe-{name}", model, on.settings, purpose="probe") for on in tasks]
    for each in probes:
        each.begin()
    for each in probes:
        each.train()
    scores = {each.on.benchmark.name: dev_mean(each) for each in probes}
    return {"dev_scores": scores, "dev_score": fmean(scores.values())}


def _best(found: Sequence[tuple[Candidate, Stage]]) -> tuple[Candidate, Stage]:
    """A tie goes to the later step, and then to the unmixed weights."""
    return max(found, key=lambda each: (each[0].dev_score, each[0].step, each[0].share))


def _mix_stage(plan: Plan, base: ModelFiles, source: Stage, name: str, share: float) -> Stage:
    inputs = {"weights": source.key, "base": base.fingerprint}
    stage = Stage(name, plan.workspace.folder / "snapshots" / name, {"share": share, "inputs": inputs})
    if not stage.finished:
        from sublang.pretrain.snapshots import write_mix

        with stage.building() as (folder, _):
            write_mix(base, find_model(str(source.folder)), share, folder)
    return stage


def _hand_on(plan: Plan, source: Stage) -> None:
    """Make model/ a copy of `source`. The last weights are moved aside, and never overwritten."""
    if source.key == plan.pretrain.key:
        restore_last_weights(plan)
        return
    chosen = Stage("model", plan.out / "model", {"inputs": {"choice of weights": source.key}}, published=True)
    if not chosen.finished:
        if plan.pretrain.folder == chosen.folder:
            with replace(plan.pretrain, folder=plan.last_weights).building(plan.pretrain.versions) as (folder, summary):
                for path in own_files(chosen.folder):
                    link_into(path, folder)
                summary.update(plan.pretrain.summary)
        with chosen.building(plan.pretrain.versions) as (folder, summary):
            shutil.copytree(source.folder, folder, ignore=shutil.ignore_patterns(STAMP), dirs_exist_ok=True)
            summary.update(plan.pretrain.summary)
    chosen.tidy()
