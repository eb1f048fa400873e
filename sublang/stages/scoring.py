"""Runs the fine-tuning stages of each benchmark: every model, then a student, the floors, and the model to keep."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

from sublang.config.recipe import Finetune
from sublang.errors import SublangError, suggest
from sublang.eval.checks import check_data, label_separator
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.splits import Splits, read_splits, warn_about_data
from sublang.eval.kind import find_kind
from sublang.eval.scoring.comparisons import too_wide
from sublang.eval.scoring.floors import chance_on_dev, floor_predictions, floor_scores
from sublang.eval.scoring.outcomes import BenchmarkResult
from sublang.eval.scoring.records import CurvePoint
from sublang.runtime import console
from sublang.stages.best import keep_best, preferred
from sublang.stages.code_versions import versioned_stage
from sublang.stages.provenance import is_unchecked, without_trained_on
from sublang.stages.self_training import check_self_training, other_teacher, passages_stage, student_of
from sublang.stages.trials import BenchmarkSetup, ScoringSetup, Trials, used_splits
from sublang.stages.workload import Numbering, workload
from sublang.storage.artifacts import Stage, write_text
from sublang.storage.models import ModelFiles, find_model


def read_benchmarks(
    benchmarks: Sequence[Benchmark], settings: Finetune, has_corpus: bool, models: Sequence[ModelFiles]
) -> list[Splits]:
    """Read every benchmark and check its settings. Call it first, or a mistake may cost days of training."""
    names, found = [each.name for each in benchmarks], []
    if unknown := [name for name in settings.by_benchmark if name not in names]:
        raise SublangError(
            f'finetune.by_benchmark: "{unknown[0]}" is not among the benchmarks. {suggest(unknown[0], names)}'
        )
    for benchmark in benchmarks:
        own = settings.of_benchmark(benchmark.name)
        teachers = [find_model(own.self_training.teacher)] if own.self_training and own.self_training.teacher else []
        found.append(splits := without_trained_on(benchmark.name, read_splits(benchmark), [*models, *teachers], own))
        _refuse_joined_labels(benchmark, splits)
        warn_about_data(benchmark.name, splits)
        for warning in check_data(find_kind(benchmark.kind), splits.by_name, splits.notes).warnings():
            console.warn(f"{benchmark.name}: {warning}")
        used_splits(benchmark.name, splits, own)
        if own.self_training:
            check_self_training(benchmark.name, own.self_training, has_corpus)
        for teacher in teachers:
            teacher.check_length(own.max_length or 0, "finetune.max_length")
    return found


def _refuse_joined_labels(benchmark: Benchmark, splits: Splits) -> None:
    undecided = benchmark.multilabel is None and not (benchmark.label_separator or benchmark.is_public)
    if undecided and "multilabel" in find_kind(benchmark.kind).benchmark_keys:
        mark = label_separator(Counter(label for example in splits.train for label in example.classes))
        if mark:
            raise SublangError(
                f'{benchmark.name}: its labels seem to be joined by "{mark}". If so, set label_separator: "{mark}". '
                "If each cell is one label, set multilabel: false."
            )


def finetune_and_score(
    benchmarks: Sequence[Benchmark], splits: Sequence[Splits], models: Mapping[str, ModelFiles], setup: ScoringSetup
) -> list[BenchmarkResult]:
    """Fine-tune every model on every benchmark, reusing what is finished. The first model is the baseline."""
    setup = replace(
        setup,
        numbering=Numbering(
            sum(
                work.count
                for each in benchmarks
                for work in workload(setup.settings.of_benchmark(each.name), len(models))
            )
        ),
    )
    for benchmark in benchmarks:
        for name in _unchecked(models, benchmark):
            console.warn(
                f"{benchmark.name}: the corpus of {name} was not decontaminated against it, so its score may be too "
                "high. To check it, add the benchmark to corpus.decontaminate.benchmarks and pretrain again."
            )
    with worker_pool(_all_models(models, benchmarks, setup), len(benchmarks), setup) as pool:
        begun = [_begin(BenchmarkSetup(*each, setup, pool), models) for each in zip(benchmarks, splits, strict=True)]
        _add_seeds([plain for plain, *_ in begun], setup.settings)
        return [_finish(*each) for each in begun]


def _unchecked(models: Mapping[str, ModelFiles], benchmark: Benchmark) -> list[str]:
    return [name for name, model in models.items() if is_unchecked(model, benchmark)]


@contextmanager
def worker_pool(
    models: Sequence[ModelFiles], benchmarks: int, setup: ScoringSetup
) -> Iterator[Callable[[], Executor | None]]:
    """Yield a function that opens the pool once there is something to train: choosing the workers imports torch."""
    with ExitStack() as stack:
        yield cache(lambda: stack.enter_context(_workers(models, benchmarks, setup)))


def _all_models(
    models: Mapping[str, ModelFiles], benchmarks: Sequence[Benchmark], setup: ScoringSetup
) -> list[ModelFiles]:
    taught = (setup.settings.of_benchmark(each.name).self_training for each in benchmarks)
    return [*models.values(), *map(find_model, {own.teacher for own in taught if own and own.teacher})]


def _workers(
    models: Sequence[ModelFiles], benchmarks: int, setup: ScoringSetup
) -> AbstractContextManager[Executor | None]:
    """Open the pool of fine-tuning workers, or yield None if this process is to train alone."""
    from sublang.encoder.device import device_name, pick_precision, training_device
    from sublang.finetune.training.workers import workers, workers_per_device

    settings, ranks, device = setup.settings, setup.ranks, training_device()
    rates = len(settings.learning_rate) if isinstance(settings.learning_rate, list) else 1
    useful = math.ceil(len(models) * benchmarks * max(settings.seeds, rates) * (settings.folds or 1) / ranks)
    each = min(settings.per_device or workers_per_device(models, settings, device, ranks), useful)
    precision = pick_precision(settings.precision, device, "finetune.precision")
    console.note(f"finetune: on {device_name(device)} in {precision}, {ranks * each} at a time")
    return workers(ranks, each) if ranks * each > 1 else nullcontext()


def _begin(
    on: BenchmarkSetup, models: Mapping[str, ModelFiles]
) -> tuple[list[Trials], Trials | None, Stage | str | None]:
    """Submit what depends on no other fine-tune. Returns the models, another teacher, and the passages or why none."""
    for model in models.values():
        model.check_length(on.settings.max_length or 0, f"{on.benchmark.name}: finetune.max_length")
    plain, teacher, passages = [Trials(on, name, model, on.settings) for name, model in models.items()], None, None
    if settings := on.settings.self_training:
        if isinstance(passages := passages_stage(on, settings, plain[0]), Stage):
            teacher = other_teacher(on, settings)
        elif on.shared.single:
            raise SublangError(f"{on.benchmark.name}: {passages} Give other text with --unlabelled, or leave it out.")
        else:
            console.warn(f"{on.benchmark.name}: {passages}")
    for trials in filter(None, [*plain, teacher]):
        trials.begin()
    return plain, teacher, passages


def _add_seeds(by_benchmark: Sequence[Sequence[Trials]], settings: Finetune) -> None:
    """Give every model one more seed on each benchmark, until the overall intervals are narrow or seeds run out."""
    while settings.max_seeds and any(len(plain) > 1 for plain in by_benchmark):
        everyone = [trials for plain in by_benchmark for trials in plain]
        for trials in everyone:
            trials.begin()
        for trials in everyone:
            trials.train()
        outcomes = [_so_far(plain) for plain in by_benchmark]
        growing = [
            trials
            for plain, outcome in zip(by_benchmark, outcomes, strict=True)
            for trials in plain
            if outcome.learnt and trials.settings.seeds < settings.max_seeds
        ]
        if not (growing and too_wide(outcomes, settings.margin)):
            return
        console.note(f"finetune: one more seed, since a difference is not yet known within {settings.margin:g} points")
        for trials in growing:
            trials.settings = trials.settings.model_copy(update={"seeds": trials.settings.seeds + 1})


def _so_far(plain: Sequence[Trials]) -> BenchmarkResult:
    on, models = plain[0].on, {trials.name: trials.result() for trials in plain}
    return BenchmarkResult(on.benchmark, on.used, {}, models, {}, [], chance=_chance(on, _floors(on)[0]))


def _finish(plain: list[Trials], teacher: Trials | None, passages: Stage | str | None) -> BenchmarkResult:
    on, shared, students = plain[0].on, plain[0].on.shared, []
    for trials in plain:
        trials.train()
    if isinstance(passages, Stage) and on.settings.self_training:
        students.append(student_of(preferred(plain), teacher, passages))
        students[0].train()

    choice = None
    if shared.single:
        choice = keep_best([*plain, *students], shared.out / "model")
    elif shared.keeps_best and on.settings.keep_best:
        choice = keep_best([*plain, *students], shared.out / "best" / on.benchmark.name)
    everyone = [*plain, *filter(None, [teacher]), *students]
    models = {trials.name: trials.result() for trials in everyone}
    for trials in () if shared.single else everyone:
        trials.drop_models()

    floors, floor = _floors(on)
    remarks = [passages] if isinstance(passages, str) else []
    return BenchmarkResult(
        on.benchmark,
        on.used,
        {name: len(each) for name, each in on.splits.by_name.items()},
        models,
        floors.summary,
        [*(each for trials in everyone for each in trials.versions), floors.versions],
        floor_predictions=floor,
        remarks=remarks,
        unlabelled=passages.summary if isinstance(passages, Stage) else {},
        choice=choice,
        learning_curve=[point for trials in plain for point in _learning_curve(trials)],
        unchecked=_unchecked({trials.name: trials.model for trials in plain}, on.benchmark),
        chance=_chance(on, floors) if len(models) > 1 else None,
    )


def _learning_curve(whole: Trials) -> Iterator[CurvePoint]:
    """Fine-tune a model on smaller samples, at the rate that it was given on all the examples."""
    on, every = whole.on, len(whole.on.used.train)
    sizes = sorted({size for size in on.settings.learning_curve if size < every})
    for size in [*sizes, every] if on.settings.learning_curve else ():
        settings = on.settings.model_copy(update={"train_size": size, "learning_rate": whole.rate})
        smaller = Trials(on, f"{whole.name}-{size}-examples", whole.model, settings, purpose="learning_curve")
        (trials := whole if size == every else smaller).train()
        scores = [each.scores.overall[on.used.scoring.metric] for each in trials.result().trials]
        yield CurvePoint(model=whole.name, examples=size, scores=scores)


def _floors(on: BenchmarkSetup) -> tuple[Stage, list[Any]]:
    """Score the floors. Returns their stage, and the best one's predictions."""
    name, settings = on.benchmark.name, on.settings
    sizes = settings.model_dump(
        include={"train_size", "folds", "dev_only", "dev_size" if settings.dev_only else "test_size"}
    )
    inputs = {"finetune": sizes, "inputs": {"benchmark": on.identity}}
    stage = versioned_stage("floors", f"{name}, floors", on.shared.out / "floors" / name, inputs)
    path, found = stage.folder / "predictions.json", None
    if not stage.finished:
        with stage.building() as (_, summary):
            summary.update(floor_scores(on.used, found := floor_predictions(on.used)))
    if not path.exists():
        best = max(stage.summary, key=stage.summary.__getitem__)
        write_text(path, json.dumps((found or floor_predictions(on.used))[best]))
    return stage, json.loads(path.read_text(encoding="utf-8"))


def _chance(on: BenchmarkSetup, floors: Stage) -> float:
    """Return the dev score that guessing seldom exceeds. It is kept by dev's size, which the floors' key lacks."""
    path = floors.folder / f"chance-{len(on.used.dev)}.json"
    if not path.exists():
        write_text(path, json.dumps(chance_on_dev(on.used)))
    return float(path.read_text(encoding="utf-8"))
