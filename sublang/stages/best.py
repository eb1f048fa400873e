"""Chooses a benchmark's task model on dev, and keeps it. Nothing here reads a test score."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from sublang.eval.scoring.records import Choice, CutoffCurve
from sublang.finetune.seen import Seen
from sublang.runtime import console
from sublang.stages.dashboard import log_task_model
from sublang.stages.finetuning import CUTOFF_CURVES
from sublang.stages.sources import task_sources
from sublang.stages.trials import Trials
from sublang.storage.artifacts import Stage, read_log, remove_folder
from sublang.storage.publishing import retire


def preferred(candidates: Sequence[Trials]) -> Trials:
    """Return the model whose seeds score best on dev. A tie goes to the earlier one, which took less to make.

    One seed's score is too noisy to choose among models by.
    """
    return max(candidates, key=dev_mean)


def dev_mean(trials: Trials) -> float:
    return fmean(map(trials.dev_score, trials.seeds))


def keep_best(candidates: Sequence[Trials], folder: Path) -> Choice:
    """Put the preferred model's best seed in `folder`, fitted again on all labels if the settings ask for that."""
    model = preferred(candidates)
    seed, on = max(model.seeds, key=model.dev_score), model.on
    # Each fold has a dev set of its own, so their scores say nothing of which fold's model is better.
    trained, refit = model.stages(seed)[0], on.settings.refit
    settings = {"inputs": {"fine-tune": trained.key}, "refit": refit or None}
    stage = Stage(f"{on.benchmark.name}, kept model", folder, settings, published=True)
    seen = _seen_by(model, refit)
    if not stage.finished and refit:
        if "calibration" not in trained.summary:  # the first release did not record what a refit needs
            remove_folder(trained.folder / "model")
            model.need_model(trained)
        title = f"{trained.name}, on all labels"
        with stage.building() as (building, summary):
            summary["examples"] = on.in_worker(model.finetunes[0].refit, trained, title, building)
            seen.save(building)
    elif not stage.finished:
        model.need_model(trained)
        with stage.building(trained.versions) as (building, _):
            shutil.copytree(trained.folder / "model", building, dirs_exist_ok=True)
            seen.save(building)
    elif Seen.by(folder) != seen:
        seen.save(folder)
    stage.tidy()
    log_task_model(model.runs[trained.folder], on.benchmark.name, stage.folder, refit)
    return Choice(
        model=model.name,
        encoder=next(each.name for each in candidates if each.model == model.model),
        seed=seed,
        dev_score=model.dev_score(seed),
        dev_means={each.name: dev_mean(each) for each in candidates},
        folder=str(folder.relative_to(on.shared.out)),
        refit=refit,
        cutoff_curves=_cutoff_curves(trained),
    )


def _seen_by(model: Trials, refit: bool) -> Seen:
    """What the kept model has trained on, with whatever the model that it started from had."""
    on, part = model.on, model.on.used.parts[0]
    examples = [*part.train, *part.dev, *part.test] if refit else part.train
    sources = [*task_sources([on.benchmark], on.shared.settings), *on.shared.corpus_files]
    return Seen.by(model.model.folder).extended((example.texts for example in examples), sources)


def retire_stale(out: Path, kept: Sequence[str]) -> None:
    """Move the models in best/ that are not among the `kept` folders to superseded/. An earlier command made them."""
    for folder in out.glob("best/[!.]*"):
        if str(folder.relative_to(out)) not in kept and (stamp := Stage("", folder, {}).stamp()):
            retire(folder, shelf := out / "superseded" / stamp["key"] / "best" / folder.name)
            console.note(f"{folder.name}: this run keeps no model for it, so the earlier one is now in {shelf}")


def _cutoff_curves(trained: Stage) -> dict[str, CutoffCurve]:
    in_use = trained.summary.get("decoding", {}).get("cutoffs") or {}
    rows = {row.pop("label"): row for row in read_log(trained.folder / CUTOFF_CURVES)}
    return {label: CutoffCurve(**row, in_use=in_use.get(label)) for label, row in rows.items()}
