"""`--plan`: estimates what a command would do and cost. Nothing is written."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from sublang.config.phases import Phase, lay_out_phases, student_number
from sublang.config.recipe import Pretrain, Recipe
from sublang.config.recipe_files import variants_of
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.device import pick_device, uses_gpu
from sublang.encoder.scratch import scratch_config, write_random_model
from sublang.finetune.selection.candidates import Candidate, line_up, planned_race
from sublang.finetune.selection.data import read_data
from sublang.jobs.durations import BYTES_A_TOKEN, Duration, Stopwatch, corpus_duration, start_duration, text_bytes
from sublang.jobs.evaluate import Evaluating
from sublang.jobs.opening import entrant_of, find_all_entrants
from sublang.jobs.steering import planned_probes, probe_data
from sublang.jobs.sweep import equal_steps, phases_of_sweep, with_steps
from sublang.pretrain.data.teacher_states import is_worth_storing
from sublang.pretrain.engine.checkpoints import saved_in
from sublang.pretrain.engine.memory import sample_batch
from sublang.pretrain.engine.trial import Trial, try_out
from sublang.pretrain.head import head_steps
from sublang.pretrain.objectives import OBJECTIVES
from sublang.pretrain.objectives.distil import FITTED_TOKENS, Distillation
from sublang.pretrain.objectives.objective import Objective
from sublang.pretrain.start import freeze_lower_layers, load_start
from sublang.stages.keys import Plan, find_generator, make_plan
from sublang.stages.pretraining import check_pretraining
from sublang.storage.models import ModelFiles, find_model

Table = list[Sequence[str]]  # its first row names the columns
_DIAGNOSTIC_PASSES = 12  # over their sample, before and after training together
_GENERAL_TOKENS = 1000  # they read a sample of general text too, however little is held out


def forecast(recipe: Recipe, out: Path, until: str | None, ranks: int) -> Iterator[Table]:
    """Where a race is yet to choose, its largest encoder stands in."""
    durations = [start_duration()]
    entrants = find_all_entrants(recipe)
    for key, models in entrants.found.items():
        recipe = recipe.with_models(key, max(models, key=lambda model: model.size).name)
    phases = lay_out_phases(recipe, out)
    yield from _forecast_phases(phases, until, ranks, durations)
    if not until:
        plan = make_plan(phases[-1].stand_in, out)
        with _base_of(plan) as base:
            encoders = {"base": base}
            if recipe.pretrain.steps:
                encoders["adapted"] = base.standing_in("adapted")
            if student := student_number(phases):
                large = find_model(phases[student - 1].stand_in.base)
                encoders |= {"large base": large, "large adapted": large.standing_in("adapted")}
            lineups = []
            for data in read_data(plan.benchmarks, recipe.finetune, [], has_corpus=True):
                candidates = line_up(data, encoders, with_simple=True)
                for key, models in entrants.found.items():
                    largest_first = sorted(models, key=lambda model: -model.size)
                    candidates += planned_race([entrant_of(key, data, model) for model in largest_first])
                if steer := recipe.steer:
                    candidates += planned_probes([probe_data(data, steer)], base, steer, recipe.pretrain.steps)
                lineups.append(candidates)
            durations += _finetune_durations(lineups, text_bytes(plan), ranks)
    if until in (None, "pretrain"):
        yield _time_table(durations)


def forecast_sweep(recipe: Recipe, out: Path, ranks: int) -> Iterator[Table]:
    """Equal FLOPs are known only once the text is tokenized, so the variants are given equal tokens."""
    durations = [start_duration()]
    phases = phases_of_sweep(recipe, out)
    costs = {name: [float(phase.recipe.pretrain.batch_tokens) for phase in row] for name, row in phases.items()}
    variants = variants_of(recipe)
    with ExitStack() as stack:
        encoders = {}
        for name, steps in equal_steps(recipe, phases, costs).items():
            yield [("variant", "steps for equal tokens"), (name, " + ".join(map(str, steps)))]
            sized = lay_out_phases(with_steps(variants[name], steps), phases[name][-1].out)
            yield from _forecast_phases(sized, "pretrain", ranks, durations)
            plan = make_plan(sized[-1].stand_in, sized[-1].out)
            base = stack.enter_context(_base_of(plan))
            encoders[name] = base.standing_in(name)
        if all(variant.from_scratch is None and variant.model == recipe.model for variant in variants.values()):
            encoders["base"] = base
        lineups = [line_up(data, encoders) for data in read_data(plan.benchmarks, recipe.finetune, [], has_corpus=True)]
        yield _time_table([*durations, *_finetune_durations(lineups, text_bytes(plan), ranks)])


def forecast_evaluation(job: Evaluating, ranks: int) -> Iterator[Table]:
    start = start_duration()
    lineups = [line_up(data, job.models) for data in job.read()]
    yield _time_table([start, *_finetune_durations(lineups, None, ranks)])


def _finetune_durations(
    lineups: Sequence[Sequence[Candidate]], corpus_bytes: float | None, ranks: int
) -> Iterator[Duration]:
    stopwatch = Stopwatch()
    side_by_side = ranks if uses_gpu() else 1
    for candidates in lineups:
        for duration in stopwatch.durations(candidates, corpus_bytes):
            yield replace(duration, seconds=(duration.seconds or 0) / side_by_side)


def _time_table(durations: Sequence[Duration]) -> Table:
    rows = [(duration.stage, duration.work, _clock(duration.seconds)) for duration in durations]
    total = _clock(sum(duration.seconds or 0 for duration in durations))
    unknown = any(duration.seconds is None for duration in durations)
    return [("stage", "work", "time"), *rows, ("in all", "without the corpus" if unknown else "", total)]


def _clock(seconds: float | None) -> str:
    return "not known" if seconds is None else str(timedelta(seconds=round(seconds)))


def _forecast_phases(phases: list[Phase], until: str | None, ranks: int, durations: list[Duration]) -> Iterator[Table]:
    models = 4 if student_number(phases) else 2 if phases[-1].recipe.pretrain.steps else 1
    for number, phase in enumerate(phases[: 1 if until in ("corpus", "tokenizer") else None]):
        if len(phases) > 1:
            yield [("phase", "folder"), (f"{number + 1} of {len(phases)}", str(phase.out))]
        recipe = phase.recipe if not number or (phases[number - 1].out / "model").is_dir() else phase.stand_in
        last = until or (None if phase is phases[-1] else "pretrain")
        yield from _forecast(make_plan(recipe, phase.out), last, ranks, durations, models)


def _forecast(plan: Plan, until: str | None, ranks: int, durations: list[Duration], models: int) -> Iterator[Table]:
    """Yield one phase's tables, and add its corpus and its pretraining to `durations`."""
    recipe = plan.recipe
    settings = recipe.pretrain
    stages = list(_stages(plan, models))
    last = [name for name, *_ in stages].index("tokens" if until == "tokenizer" else until or "report")
    yield [("stage", "state", "work"), *stages[: last + 1]]
    if until not in (None, "pretrain"):
        return

    check_pretraining(plan)
    size = text_bytes(plan)
    durations.append(Duration("corpus", "reused", 0) if plan.corpus.finished else corpus_duration(size))
    if not settings.steps:
        return
    with _base_of(plan) as base:
        start = load_start(base, find_generator(recipe, base), Vocabulary.load(base.folder), settings, plan.teacher)
        freeze_lower_layers(start.objective, settings)
        trial = try_out(start.objective, settings)
    memory: Table = [("ZeRO stage", f"memory on each of {ranks} ranks" if ranks > 1 else "memory", "")]
    for stage in range(4):
        own = stage == settings.zero_stage
        needed = trial.memory(
            settings if own else settings.model_copy(update={"zero_stage": stage, "offload": "none"}), ranks
        )
        memory.append((str(stage), f"{needed / 1e9:.2f} GB", "the recipe's" if own else ""))
    yield memory

    done = settings.steps if plan.pretrained else _steps_saved(plan)
    first = (
        head_steps(settings)
        if not done and recipe.from_scratch is None and (start.new or recipe.tokenizer.mode != "keep")
        else 0
    )
    step = trial.seconds(settings, ranks) * (1 - _saved_by_storing(plan, start.objective))
    yield [
        ("pretraining", "by a brief trial"),
        ("model", f"{trial.footprint.parameters:,} parameters, in {trial.precision} on {trial.footprint.device}"),
        ("speed", f"{settings.batch_tokens / step:,.0f} tokens a second"),
        ("time", f"{timedelta(seconds=round(step * (settings.steps - done + first)))}, without validation and saving"),
    ]
    measuring = 0.0
    if done < settings.steps:
        heldout_bytes = math.inf if size is None else recipe.corpus.heldout * size
        measuring = _measuring_seconds(trial, settings, heldout_bytes, start.objective.predicts_tokens)
    seconds = step * (settings.steps - done + first / 2) + measuring
    durations.append(Duration("pretrain", f"{settings.steps - done:,} steps", seconds))


def pretraining_seconds(trial: Trial, settings: Pretrain, heldout_bytes: float) -> float:
    """For one rank, from the start."""
    measuring = _measuring_seconds(trial, settings, heldout_bytes, predicts_tokens=settings.objective != "distil")
    return trial.seconds(settings, 1) * settings.steps + measuring


def _saved_by_storing(plan: Plan, objective: Objective) -> float:
    """The share of a step's time that is saved on average if the teacher reads the text only once."""
    settings = plan.recipe.pretrain
    size = text_bytes(plan)
    if not (isinstance(objective, Distillation) and size):
        return 0
    tokens = min(size / BYTES_A_TOKEN, plan.recipe.corpus.max_tokens or math.inf)
    device = pick_device()
    micro = sample_batch(objective, settings, 0, device)
    if not (is_worth_storing(tokens, objective.teacher, settings, device) and objective.flops(micro)):
        return 0
    repeated = 1 - tokens / (settings.steps * settings.batch_tokens)
    return repeated * objective.teacher_flops(micro) / objective.flops(micro)


@contextmanager
def _base_of(plan: Plan) -> Iterator[ModelFiles]:
    """Yield the model for the timing trials, with the base's vocabulary: the run's own may not exist yet."""
    recipe, base = plan.recipe, plan.base
    with tempfile.TemporaryDirectory() as scratch:
        if recipe.from_scratch is not None:
            head = OBJECTIVES[recipe.pretrain.objective].head
            write_random_model(scratch_config(base.config, recipe.from_scratch), head, base.folder, 0, Path(scratch))
            base = find_model(scratch)
        yield base


def _measuring_seconds(trial: Trial, settings: Pretrain, heldout_bytes: float, predicts_tokens: bool) -> float:
    """What held-out loss, the diagnostics and the fit of a projection take to read their tokens."""
    distils = settings.objective == "distil"
    heldout = min(settings.heldout_tokens, heldout_bytes / BYTES_A_TOKEN)
    validations = 1 + math.ceil(settings.steps / (settings.heldout_every or math.ceil(settings.steps / 5)))
    tokens = validations * heldout + (FITTED_TOKENS if distils else 0)
    if predicts_tokens:
        tokens += _DIAGNOSTIC_PASSES * min(settings.diagnostic_tokens, max(heldout, _GENERAL_TOKENS))
    # A forward pass costs a third of a training step, or with a teacher's two thirds.
    return tokens * trial.token_seconds * (2 / 3 if distils else 1 / 3)


def _stages(plan: Plan, models: int) -> Iterator[tuple[str, str, str]]:
    """Yield each stage's name, state and work. A stage is known to be reusable only if those before it are."""
    recipe, settings, corpus = plan.recipe, plan.recipe.pretrain, plan.corpus.finished
    tokenizer = (corpus or recipe.tokenizer.mode == "keep") and plan.tokenizer.finished
    tokens = corpus and tokenizer and plan.tokens.finished

    def state(finished: bool) -> str:
        return "finished" if finished else "to run"

    sources = ", ".join(str(each.path or each.dataset or each.benchmark) for each in recipe.corpus.all_sources)
    yield "corpus", state(corpus), f"{plan.corpus.summary['kept']:,} documents" if corpus else sources
    yield "tokenizer", state(tokenizer), recipe.tokenizer.mode
    stored, trained = plan.tokens.summary["train"]["tokens"] if tokens else 0, settings.steps * settings.batch_tokens
    yield "tokens", state(tokens), f"{stored:,} tokens" if tokens else "counted by --until tokenizer"
    work = f"{settings.steps:,} steps, {trained:,} tokens" + (f", {trained / stored:.1f} epochs" if tokens else "")
    if plan.teacher:
        work += f", taught by {plan.teacher.name}"
    saved = 0 if plan.pretrained else _steps_saved(plan)
    yield "pretrain", f"resumes after step {saved:,}" if saved else state(plan.pretrained), work
    for benchmark in plan.benchmarks:
        seeds = recipe.finetune.of_benchmark(benchmark.name).seeds
        yield (
            "finetune",
            "as needed",
            f"{benchmark.name}: {models} {'models' if models > 1 else 'model'}, {seeds} seeds",
        )
    yield "report", "as needed", "results.json, report.html"


def _steps_saved(plan: Plan) -> int:
    if not (plan.corpus.finished and plan.tokenizer.finished and plan.workspace.finished):
        return 0
    saved = saved_in(plan.workspace.folder / "checkpoints")
    return int(saved[-1].name.removeprefix("step-")) if saved else 0
