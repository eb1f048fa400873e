"""Publishes the task model that dev chose, and shelves what it replaces. Nothing here reads a test score."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sublang.eval.report.exports import EXPORTS
from sublang.eval.scoring.cutoff_curves import CUTOFF_CURVES
from sublang.eval.scoring.records import Choice, CutoffCurve
from sublang.finetune.seen import Seen
from sublang.finetune.selection.candidates import Fit
from sublang.finetune.selection.evaluation import Evaluated, Evaluator, choose, dev_score
from sublang.runtime import console
from sublang.storage.artifacts import Stage, read_log, remove_folder
from sublang.storage.code_versions import code_version
from sublang.storage.publishing import link_into, retire


def keep_best(evaluated: Sequence[Evaluated], folder: Path, sources: Iterable[Path], evaluator: Evaluator) -> Choice:
    """Put the best candidate's best seed in `folder`, fitted again on all labels if the settings ask for that."""
    best = choose(evaluated)
    candidate = best.candidate
    folds = max(best.fits.values(), key=dev_score)
    chosen = kept = folds[0]  # the folds train on different examples, so their scores do not rank their models
    splits = chosen.spec.view.splits
    trained_on = splits.train
    if candidate.settings.refit:
        spec = replace(chosen.spec, repeats=chosen.stage)
        kept = Fit.of(candidate, spec, f"{chosen.stage.name}, on all labels", evaluator.out)
        trained_on = [*splits.train, *splits.dev, *splits.test]

    seen = Seen.by(candidate.model.folder).extended((example.texts for example in trained_on), sources)
    stage = Stage(
        f"{candidate.data.name}, kept model", folder, {"inputs": {"fine-tune": kept.stage.key}}, published=True
    )
    if not stage.finished:
        weights = evaluator.weights(kept)
        with stage.building(kept.stage.versions) as (building, summary):
            for path in weights.iterdir():
                link_into(path, building)
            seen.save(building)
            summary["examples"] = kept.stage.summary["examples"]
    elif Seen.by(folder) != seen:
        seen.save(folder)
    stage.tidy()
    evaluator.observer.kept(chosen, folder)
    return Choice(
        model=candidate.name,
        encoder=next(result.candidate.name for result in evaluated if result.candidate.model == candidate.model),
        seed=chosen.spec.seed,
        dev_score=dev_score(folds),
        dev_means={result.candidate.name: result.dev_score for result in evaluated},
        folder=str(folder.relative_to(evaluator.out)),
        refit=candidate.settings.refit,
        cutoff_curves=_cutoff_curves(chosen.stage),
    )


def _cutoff_curves(trained: Stage) -> dict[str, CutoffCurve]:
    in_use = trained.summary["decoding"].get("cutoffs") or {}
    rows = {row.pop("label"): row for row in read_log(trained.folder / CUTOFF_CURVES)}
    return {label: CutoffCurve(**row, in_use=in_use.get(label)) for label, row in rows.items()}


def drop_weights(evaluated: Iterable[Evaluated], out: Path) -> None:
    """Only the published models take up room."""
    for result in evaluated:
        for trial in result.candidate.folder(out).glob("trials/[!.]*"):
            remove_folder(trial / "model")


def retire_stale(out: Path, kept: Sequence[str]) -> None:
    """Move the models in best/ that are not among the `kept` folders to superseded/. An earlier command made them."""
    for folder in out.glob("best/[!.]*"):
        if str(folder.relative_to(out)) not in kept and (stamp := Stage("", folder, {}).stamp()):
            shelf = out / "superseded" / stamp["key"] / "best" / folder.name
            retire(folder, shelf)
            console.note(f"{folder.name}: this run keeps no model for it, so the earlier one is now in {shelf}")


def shelve_outdated(out: Path) -> None:
    """Keep the results and task models of earlier code, which is replaced though the user has changed nothing."""
    stamps = (Stage("", folder, {}).stamp() for folder in out.glob("finetune/*/*/seed-*"))
    version = min((stamp["settings"].get("version", 1) for stamp in stamps if stamp), default=code_version("finetune"))
    shelf = Stage("", out / "superseded" / f"finetune-version-{version}", {})
    if version < code_version("finetune") and not shelf.finished:
        names = ["finetune", "best", "results.json", "report.html", *EXPORTS]
        if (out / "model" / "sublang.json").exists():
            names.append("model")
        with shelf.building() as (folder, _):
            for name in names:
                if (out / name).exists():
                    link_into(out / name, folder)
        console.note(f"finetune: the results and models of an earlier sublang are kept in {shelf.folder}")
