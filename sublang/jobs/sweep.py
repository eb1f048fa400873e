"""`sublang sweep`: pretrains variants of one recipe on equal budgets, and scores them with the same settings."""

import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from sublang.config.phases import Phase, lay_out_phases
from sublang.config.recipe import Pretrain, Recipe
from sublang.config.recipe_files import load_recipe, variants_of
from sublang.config.typed_yaml import Draft, Overrides, dotted, parse_assignment
from sublang.errors import SublangError, suggest
from sublang.eval.scoring.comparisons import compare_models, compare_overall
from sublang.eval.scoring.records import RunInfo, RunResults, SweepSummary
from sublang.eval.scoring.results import summarise
from sublang.eval.scoring.summaries import VariantSummary
from sublang.finetune.selection.data import read_data
from sublang.finetune.selection.job import Job
from sublang.finetune.selection.unlabelled import Unlabelled
from sublang.jobs.dashboard import Dashboard
from sublang.jobs.provenance import select_and_check
from sublang.jobs.reporting import report_stage, versions_of
from sublang.jobs.run import run
from sublang.jobs.sources import corpus_sources, task_sources
from sublang.runtime import console
from sublang.stages.keys import Plan, make_plan
from sublang.stages.prepare import corpus_stage, tokenizer_stages
from sublang.stages.pretraining import check_pretraining, flops_of_a_step
from sublang.storage.artifacts import digest, write_text
from sublang.storage.code_versions import raised_versions
from sublang.storage.models import find_model
from sublang.storage.run_folder import check_folder, claim, folder_id
from sublang.storage.tracking import Tracker, safe_name
from sublang.storage.tracking.address import tracking_uri

BASE = "base"


def load_sweep(name: str, assignments: Overrides, corpus: Sequence[str], varied: Sequence[str]) -> Recipe:
    """Load a recipe, and add a variant for each point of a grid. Each `KEY=[a, b]` of `varied` is one axis."""
    axes = []
    for each in varied:
        key, values = parse_assignment(each)
        if not (isinstance(values, list) and values):
            raise SublangError(f"--vary {each}: expected a list, as in --vary 'pretrain.mask_rate=[0.15, 0.3]'.")
        axes.append([(key, value) for value in values])
    points = {}
    for point in itertools.product(*axes) if axes else ():
        draft = Draft({})
        for key, value in point:
            draft.assign(key, value, f"--vary {dotted(key)}")
        points[", ".join(f"{key[-1]} {value}" for key, value in point)] = draft.values
    return load_recipe(name, assignments, corpus, points)


def phases_of_sweep(recipe: Recipe, out: Path) -> dict[str, list[Phase]]:
    """Check the sweep, and lay out each variant."""
    variants = variants_of(recipe)
    _check(recipe, variants)
    check_folder(out, "sweep")
    return {name: lay_out_phases(variant, out / "variants" / safe_name(name)) for name, variant in variants.items()}


def sweep(recipe: Recipe, out: Path, ranks: int = 1) -> RunResults:
    phases = phases_of_sweep(recipe, out)
    variants = variants_of(recipe)
    uri = tracking_uri(out.parent)
    if recipe.steer:
        console.warn("steer: a sweep compares its variants' last weights, so this key is not used.")
    starts = {name: make_plan(own[0].recipe, own[0].out) for name, own in phases.items()}
    for name, (_, *later) in phases.items():
        for plan in (starts[name], *(make_plan(each.stand_in, each.out) for each in later)):
            check_pretraining(plan)
    first, *_ = starts.values()
    starting = [model for plan in starts.values() for model in plan.models]
    benchmarks = read_data(first.benchmarks, recipe.finetune, starting, has_corpus=True)

    with claim(out, "sweep", [*corpus_sources(recipe.corpus), *task_sources(first.benchmarks, recipe.finetune)]):
        write_text(out / "recipe.yaml", recipe.to_yaml())
        plans: dict[str, list[Plan]] = {}
        for name, steps in equal_steps(recipe, phases, _costs(recipe, phases, starts)).items():
            console.note(f"sweep: {name}, {' + '.join(f'{each:,}' for each in steps)} steps")
            own, folder = with_steps(variants[name], steps), phases[name][-1].out
            named = own.model_copy(update={"name": f"{recipe.name} {safe_name(name)}", "steer": None})
            run(named, folder, "pretrain", ranks, uri, f"{recipe.name}, {name}")
            plans[name] = [make_plan(each.recipe, each.out) for each in lay_out_phases(own, folder)]

        models = {name: find_model(str(own[-1].pretrain.folder)) for name, own in plans.items()}
        if all(plan.recipe.from_scratch is None and plan.base == first.base for plan in starts.values()):
            models = {BASE: first.base} | models
        fingerprints = {name: model.fingerprint for name, model in models.items()}
        about = recipe.model_dump(include={"name", "description", "domain"}) | {"command": "sweep"}
        about |= {"fingerprints": fingerprints, "settings": recipe.model_dump()}
        inputs = [fingerprints, first.fingerprints, recipe.seed, recipe.finetune.model_dump(exclude={"per_device"})]
        key = digest([folder_id(out), *inputs, *raised_versions("finetune", "floors")])
        tags = {"stage": "sweep", "domain": recipe.domain, "recipe": recipe.name, "seed": recipe.seed}
        with Tracker(uri, recipe.tracking.experiment, folder_id(out)).run(
            f"{recipe.name}, sweep", key, tags, about
        ) as parent:
            corpus, every = next(iter(plans.values()))[-1].corpus, list(itertools.chain(*plans.values()))
            unlabelled = Unlabelled(corpus, recipe.corpus.clean.redact)
            job = Job(out, recipe.seed, Dashboard(parent, out), ranks, unlabelled=unlabelled)
            outcomes = select_and_check(benchmarks, models, job)
            info = RunInfo.model_validate(about | {"versions": versions_of(out, every, outcomes)})
            summary = SweepSummary(
                equal=recipe.sweep.equal,
                variants=[_variant_summary(name, own) for name, own in plans.items()],
                contrasts=compare_models(outcomes, recipe.sweep.contrasts),
                overall=compare_overall(outcomes, recipe.sweep.contrasts, {}),
            )
            results = summarise(outcomes, info, recipe.report.own_text, _replicates(variants))
            return report_stage(results.model_copy(update={"sweep": summary}), out, parent)


def _check(recipe: Recipe, variants: dict[str, Recipe]) -> None:
    if len(variants) < 2:
        raise SublangError("sweep.variants: a sweep needs two or more. List them in the recipe, or use --vary.")
    if odd := next((name for name in variants if name == BASE or not name.strip(". ")), None):
        raise SublangError(f'sweep.variants: "{odd}" cannot name a variant. Choose another name.')
    for pair in recipe.sweep.contrasts.items():
        if unknown := [name for name in pair if name not in variants]:
            raise SublangError(f'sweep.contrasts: "{unknown[0]}" is no variant. {suggest(unknown[0], variants)}')
    if not recipe.benchmarks:
        raise SublangError("benchmarks: a sweep compares its variants by their scores. Name at least one benchmark.")


def _replicates(variants: dict[str, Recipe]) -> dict[str, list[str]]:
    """Group the variants that differ only in their seed, under a name for each group."""
    groups: dict[str, list[str]] = {}
    for name, own in variants.items():
        groups.setdefault(digest(own.model_dump(exclude={"seed"})), []).append(name)
    return {
        f"{names[0]} and {len(names) - 1} more pretraining seed{'s' * (len(names) > 2)}": names
        for names in groups.values()
        if len({variants[name].seed for name in names}) == len(names) > 1
    }


def _costs(recipe: Recipe, phases: dict[str, list[Phase]], starts: dict[str, Plan]) -> dict[str, list[float]]:
    """Prepare each variant's first data, and give the cost of a step in each of its phases."""
    costs = {}
    for name, plan in starts.items():
        with claim(phases[name][-1].out), claim(plan.out) if len(phases[name]) > 1 else nullcontext():
            sharing = replace(plan, siblings=[each.out for each in starts.values()])
            corpus_stage(sharing, None)
            tokenizer_stages(sharing, None)
        costs[name] = [_cost_of_a_step(recipe, plan, each.stand_in.pretrain) for each in phases[name]]
        if not all(costs[name]):
            raise SublangError(f"sweep.equal: the FLOPs of {name}'s architecture are not known. Set it to tokens.")
    return costs


def equal_steps(recipe: Recipe, phases: dict[str, list[Phase]], costs: dict[str, list[float]]) -> dict[str, list[int]]:
    """Give each variant's phases together the first variant's budget.

    The phases keep their proportions. A variant that sets its own `pretrain.steps` is left as it is.
    """
    steps = {name: [phase.recipe.pretrain.steps for phase in row] for name, row in phases.items()}
    parts = {name: [cost * own for cost, own in zip(costs[name], steps[name], strict=True)] for name in steps}
    budget = sum(next(iter(parts.values())))
    for name, own in parts.items():
        if "steps" not in recipe.sweep.variants[name].get("pretrain", {}):
            shares = zip(own, costs[name], strict=True)
            steps[name] = [max(1, round(budget * (part / sum(own)) / cost)) for part, cost in shares]
    return steps


def _cost_of_a_step(recipe: Recipe, start: Plan, settings: Pretrain) -> float:
    """A later phase's FLOPs are counted on the first one's text, since its own is prepared only when it begins."""
    if recipe.sweep.equal != "flops":
        return settings.batch_tokens
    if settings.objective == "distil" and settings != start.recipe.pretrain:
        raise SublangError("sweep.equal: the FLOPs of a later phase that distils are not known. Set it to tokens.")
    return flops_of_a_step(replace(start, recipe=start.recipe.model_copy(update={"pretrain": settings})))


def with_steps(recipe: Recipe, steps: Sequence[int]) -> Recipe:
    later = zip(recipe.then, steps[1:], strict=True)
    then = [changes | {"pretrain": (changes.get("pretrain") or {}) | {"steps": own}} for changes, own in later]
    return recipe.model_copy(update={"pretrain": recipe.pretrain.model_copy(update={"steps": steps[0]}), "then": then})


def _taught_by(plan: Plan) -> list[str]:
    """A distillation loss depends on the teacher, and on whether the student has an MLM head."""
    return [plan.teacher.fingerprint, plan.base.fingerprint] if plan.teacher else []


def _variant_summary(name: str, plans: Sequence[Plan]) -> VariantSummary:
    """Its budget is that of all its phases, and the rest is the last one's."""
    plan = plans[-1]
    settings, summary = plan.recipe.pretrain, plan.pretrain.summary
    totals: dict[str, Any] = {
        key: sum(each.pretrain.summary[key] for each in plans) for key in ("steps", "tokens", "seconds", "flops")
    }
    alike = [plan.tokens.key, plan.recipe.seed, settings.objective, settings.max_length, settings.heldout_tokens]
    # RTD's loss depends on the variant's own generator, so it is comparable with no other.
    group = digest([alike, settings.objective == "rtd" and name, *_taught_by(plan)])
    return VariantSummary(model=name, loss_group=group, **summary | totals)
