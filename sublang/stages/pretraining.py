"""The pretraining stage. torch is imported only when there is training to do."""

from pathlib import Path
from typing import TYPE_CHECKING

from sublang import console
from sublang.artifacts import read_log
from sublang.domains.recipe import Recipe
from sublang.eval.exports import EXPORTS
from sublang.models import ModelFiles, find_model
from sublang.stages.plan import Plan
from sublang.tracking import Run

if TYPE_CHECKING:
    from sublang.pretrain.job import Job
    from sublang.pretrain.world import World

CURVES = {
    "loss": "train/loss",
    "heldout_loss": "heldout/loss",
    "heldout_loss_per_byte": "heldout/loss_per_byte",
    "learning_rate": "train/learning_rate",
    "grad_norm": "train/grad_norm",
    "skipped_steps": "train/skipped_steps",
    "loss_scale": "train/loss_scale",
    "tokens": "train/tokens",
    "tokens_per_second": "train/tokens_per_second",
    "flops_per_second": "train/flops_per_second",
}
_OUTPUTS = ("model", "finetune/adapted", "results.json", "report.html", *EXPORTS, "pretrain")


def check_pretraining(plan: Plan) -> None:
    """Refuse a model or a setting that cannot work, before the corpus is built."""
    if not plan.pretrained:
        from sublang.encoder.device import pick_device, pick_precision
        from sublang.encoder.load import load_config
        from sublang.pretrain.engine import check_config

        load_config(plan.base, "mlm")
        pick_precision(plan.recipe.pretrain.precision, pick_device(), "pretrain.precision")
        check_config(plan.recipe.pretrain)


def pretrain_stage(plan: Plan, parent: Run, world: "World | None") -> None:
    """On the main rank. With no `world`, this process trains alone."""
    stage, log = plan.pretrain, plan.workspace.folder / "metrics.jsonl"
    _switch_workspace(plan)
    if world:
        world.tell("done" if stage.finished else "go")
    with parent.child(stage.name, stage.key, {"stage": stage.name, "model": "adapted"}, stage.settings) as run:
        if stage.finished:
            console.note("pretrain: reused")
        else:
            _train_and_export(plan, run)
        run.log_curves(read_log(log), CURVES)
        run.log_numbers(stage.summary, "pretrain")


def follow(recipe: Recipe, out: Path, world: "World") -> None:
    """On every other rank: wait until the data is ready, then train."""
    from sublang.pretrain.job import pretrain

    if world.hear() == "go":
        pretrain(_job(recipe, out, find_model(recipe.model)), world, lambda rows: None)


def _job(recipe: Recipe, out: Path, base: ModelFiles) -> "Job":
    from sublang.pretrain.job import Job

    return Job(base, out / "tokenizer", out / "tokens", out / "pretrain", recipe.corpus, recipe.pretrain, recipe.seed)


def _train_and_export(plan: Plan, run: Run) -> None:
    from sublang.pretrain.checkpoints import Checkpoints
    from sublang.pretrain.export import export_model
    from sublang.pretrain.job import pretrain
    from sublang.pretrain.world import join

    trained = pretrain(_job(plan.recipe, plan.out, plan.base), join(), lambda rows: run.log_curves(rows, CURVES))
    first, *_, last = read_log(plan.workspace.folder / "metrics.jsonl")
    with plan.pretrain.building() as (folder, summary):
        export_model(trained.weights, plan.base, plan.tokenizer.folder, folder)
        summary.update(
            trained.facts,
            steps=last["step"],
            tokens=last["tokens"],
            seconds=last["seconds"],
            tokens_per_second=last["tokens"] / last["seconds"],
            heldout_loss_before=first["heldout_loss"],
            heldout_loss_after=last["heldout_loss"],
            heldout_loss_per_byte_before=first["heldout_loss_per_byte"],
            heldout_loss_per_byte_after=last["heldout_loss_per_byte"],
        )
    Checkpoints(plan.workspace.folder / "checkpoints", join(), 0).prune()
    console.note(f"pretrain: held-out loss went from {first['heldout_loss']:.3f} to {last['heldout_loss']:.3f}")


def _switch_workspace(plan: Plan) -> None:
    """Training is too dear to overwrite. Work under other settings is shelved, and comes back with those settings."""
    workspace, shelf = plan.workspace, plan.out / "superseded"

    def move(source: Path, target: Path) -> None:
        for name in _OUTPUTS:
            if (source / name).exists():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).rename(target / name)

    if (stamp := workspace.stamp() or plan.pretrain.stamp()) and stamp["key"] != workspace.key:
        changes = (workspace if workspace.stamp() else plan.pretrain).changes()
        console.note(f"pretrain: {changes}; the earlier work is kept in {shelf / stamp['key']}")
        move(plan.out, shelf / stamp["key"])
    if not workspace.stamp():
        move(shelf / workspace.key, plan.out)
        workspace.folder.mkdir(exist_ok=True)
        workspace.write_stamp(workspace.folder, {})
