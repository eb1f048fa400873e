"""A run from start to end: which stages, in which order, on which ranks."""

import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sublang import stopping
from sublang.artifacts import write_text
from sublang.domains.recipe import Recipe
from sublang.errors import SublangError
from sublang.models import find_model
from sublang.shortages import LESS_MEMORY
from sublang.stages.folder import claim, folder_id
from sublang.stages.plan import Plan, make_plan
from sublang.stages.prepare import corpus_stage, tokenizer_stages
from sublang.stages.pretraining import check_pretraining, follow, pretrain_stage
from sublang.stages.reporting import report_stage, results_of_run
from sublang.stages.scoring import Protocol, hold_contest, read_benchmarks
from sublang.tracking import Run, Tracker, versions
from sublang.tracking.address import tracking_uri


def run(recipe: Recipe, out: Path, until: str | None = None, ranks: int = 1) -> dict[str, Any] | None:
    """Run the stages that are not finished, up to `until`. Returns the results if it got that far."""
    uri = tracking_uri(out.parent)
    plan = make_plan(recipe, out)
    splits = [] if until else read_benchmarks(plan.benchmarks)
    if until in (None, "pretrain"):
        check_pretraining(plan)
        if ranks > 1 and not plan.pretrained:
            _pretrain_in_ranks(recipe, out, ranks, uri)

    with _opened(plan, uri) as parent:
        corpus_stage(plan, parent)
        if until != "corpus":
            tokenizer_stages(plan, parent)
        if until in (None, "pretrain"):
            pretrain_stage(plan, parent, None)
        if until:
            return None
        models = {"base": plan.base, "adapted": find_model(str(plan.pretrain.folder))}
        protocol = Protocol(recipe.finetune, recipe.seed, out, parent)
        contests = [hold_contest(*each, models, protocol) for each in zip(plan.benchmarks, splits, strict=True)]
        return report_stage(results_of_run(plan, contests), out, parent)


def run_as_rank(recipe: Recipe, out: Path) -> None:
    """The stages up to pretraining, as one rank under a launcher. Only the main rank prepares data and tracks."""
    from sublang.pretrain.launch import starters
    from sublang.pretrain.world import join

    if pids := starters():
        stopping.end_with(pids)
    # Joining comes first: reading a large corpus for its fingerprint may take longer than ranks wait to meet.
    world = join()
    with world.together():
        if world.is_main:
            with stopping.listening():
                uri = tracking_uri(out.parent)
                plan = make_plan(recipe, out)
                check_pretraining(plan)
                with _opened(plan, uri) as parent:
                    corpus_stage(plan, parent)
                    tokenizer_stages(plan, parent)
                    pretrain_stage(plan, parent, world)
        else:
            try:
                follow(recipe, out, world)
            except stopping.Stopped:
                return  # the main rank gives the status; the launcher would take this one's for a crash
        world.barrier()


@contextmanager
def _opened(plan: Plan, uri: str) -> Iterator[Run]:
    """Hold the run folder, and yield its parent run."""
    recipe = plan.recipe
    with claim(plan.out):
        write_text(plan.out / "recipe.yaml", recipe.to_yaml())
        tags = {
            "domain": recipe.domain,
            "stage": "run",
            "recipe": recipe.name,
            "base_model": recipe.model,
            "seed": recipe.seed,
        }
        settings = recipe.model_dump() | {"versions": versions(), "fingerprints": plan.fingerprints}
        tracker = Tracker(uri, recipe.tracking.experiment, folder_id(plan.out))
        with tracker.run(recipe.name, plan.key, tags, settings) as parent:
            parent.log_files(plan.out / "recipe.yaml")
            yield parent


def _pretrain_in_ranks(recipe: Recipe, out: Path, ranks: int, uri: str) -> None:
    from sublang.pretrain.launch import launch

    with tempfile.TemporaryDirectory() as scratch:
        resolved = Path(scratch, "recipe.yaml")
        write_text(resolved, recipe.to_yaml())
        status = launch(ranks, [str(resolved), "--out", str(out)])
    if status == 2 or status in stopping.CAUSES:  # a rank has said why
        raise SystemExit(status)
    if status:
        with suppress(SublangError), claim(out):  # a rank that was killed has left its runs RUNNING
            Tracker(uri, recipe.tracking.experiment, folder_id(out)).flush()
        cause = (
            f"was killed, which the system does for lack of memory. {LESS_MEMORY}"
            if status == 256 - signal.SIGKILL
            else f"ended with status {status}; see above. The same command resumes."
        )
        raise SublangError(f"--ranks {ranks}: a rank {cause}")
