"""`sublang run --plan`: estimates what a run would do and cost. Nothing is written."""

import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import psutil

from sublang.config.phases import lay_out_phases, student_number
from sublang.config.recipe import Recipe
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.device import pick_device, uses_gpu
from sublang.encoder.scratch import scratch_config, write_random_model
from sublang.jobs.durations import Duration, corpus_duration, finetune_durations, text_bytes
from sublang.pretrain.data.teacher_states import is_worth_storing
from sublang.pretrain.engine.checkpoints import saved_in
from sublang.pretrain.engine.memory import sample_batch
from sublang.pretrain.engine.trial import try_out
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
    phases, durations = lay_out_phases(recipe, out), list[Duration]()
    large = phases[student - 1].stand_in.model if (student := student_number(phases)) else None
    for number, phase in enumerate(phases[: 1 if until in ("corpus", "tokenizer") else None]):
        if len(phases) > 1:
            yield [("phase", "folder"), (f"{number + 1} of {len(phases)}", str(phase.out))]
        own = phase.recipe if not number or (phases[number - 1].out / "model").is_dir() else phase.stand_in
        last = until or (None if phase.out == out else "pretrain")
        yield from _forecast(own, phase.out, last, ranks, durations, large)
    if durations:
        rows = [(each.stage, each.work, _clock(each.seconds)) for each in durations]
        total = _clock(sum(each.seconds or 0 for each in durations))
        unknown = any(each.seconds is None for each in durations)
        yield [("stage", "work", "time"), *rows, ("in all", "without the corpus" * unknown, total)]


def _clock(seconds: float | None) -> str:
    return "not known" if seconds is None else str(timedelta(seconds=round(seconds)))


def _forecast(
    recipe: Recipe, out: Path, until: str | None, ranks: int, durations: list[Duration], large: str | None
) -> Iterator[Table]:
    """Yield one phase's tables, and add its stages to `durations`. `large` is scored too, before and after adapting."""
    plan, settings = make_plan(recipe, out), recipe.pretrain
    models = 4 if large else 2 if settings.steps else 1
    stages = list(_stages(plan, models))
    last = [name for name, *_ in stages].index("tokens" if until == "tokenizer" else until or "report")
    yield [("stage", "state", "work"), *stages[: last + 1]]
    if until not in (None, "pretrain"):
        return

    check_pretraining(plan)
    side_by_side = ranks if uses_gpu() else 1
    if not settings.steps:
        durations += [_start_duration(), corpus_duration(plan)]
        durations += [] if until else finetune_durations(plan, {"base": plan.base}, side_by_side)
        return
    with _base_of(plan) as base:
        start = load_start(base, find_generator(recipe, base), Vocabulary.load(base.folder), settings, plan.teacher)
        freeze_lower_layers(start.objective, settings)
        if not durations:
            durations.append(_start_duration())
        trial = try_out(start.objective, settings)
        encoders = dict.fromkeys(("base", "adapted"), base)
        if large:
            encoders |= dict.fromkeys(("large base", "large adapted"), find_model(large))
        tuning = [] if until else list(finetune_durations(plan, encoders, side_by_side))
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
    # A forward pass costs a third of a training step, or with a teacher's two thirds. A frozen encoder halves a step.
    reading = trial.token_seconds * (2 / 3 if plan.teacher else 1 / 3)
    measuring = _measured_tokens(plan, start.objective) * reading * (done < settings.steps)
    seconds = step * (settings.steps - done + first / 2) + measuring
    durations += [corpus_duration(plan), Duration("pretrain", f"{settings.steps - done:,} steps", seconds), *tuning]


def _saved_by_storing(plan: Plan, objective: Objective) -> float:
    """The share of a step's time that is saved on average if the teacher reads the text only once."""
    settings = plan.recipe.pretrain
    size = text_bytes(plan)
    if not (isinstance(objective, Distillation) and size):
        return 0
    tokens = min(size / 4.5, plan.recipe.corpus.max_tokens or math.inf)
    device = pick_device()
    micro = sample_batch(objective, settings, 0, device)
    if not (is_worth_storing(tokens, objective.teacher, settings, device) and objective.flops(micro)):
        return 0
    repeated = 1 - tokens / (settings.steps * settings.batch_tokens)
    return repeated * objective.teacher_flops(micro) / objective.flops(micro)


def _start_duration() -> Duration:
    """A run takes about as long to get this far."""
    return Duration("start", "loading the libraries", time.time() - psutil.Process().create_time())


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


def _measured_tokens(plan: Plan, objective: Objective) -> float:
    """Estimate the tokens that held-out loss, the diagnostics and the fit of a projection read, without gradients."""
    settings, size = plan.recipe.pretrain, text_bytes(plan)
    heldout = min(settings.heldout_tokens, math.inf if size is None else plan.recipe.corpus.heldout * size / 4.5)
    validations = 1 + math.ceil(settings.steps / (settings.heldout_every or math.ceil(settings.steps / 5)))
    tokens = validations * heldout + (FITTED_TOKENS if plan.teacher else 0)
    if objective.predicts_tokens:
        tokens += _DIAGNOSTIC_PASSES * min(settings.diagnostic_tokens, max(heldout, _GENERAL_TOKENS))
    return tokens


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
