"""Estimates how long the stages other than pretraining will take, for `sublang run --plan`."""

from collections.abc import Iterator
from dataclasses import dataclass

from sublang.config.recipe import Finetune
from sublang.eval.data.benchmark import Benchmark, load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.finetune.training.preparation import prepare
from sublang.finetune.training.timing import Pace, measure_pace
from sublang.inputs import files
from sublang.stages.keys import Plan
from sublang.stages.steering import probe_settings
from sublang.stages.trials import used_splits
from sublang.stages.workload import workload
from sublang.storage.models import ModelFiles, find_model

_BYTES_A_SECOND = 1.4e6  # of text, into a corpus and a token store, on two cores
_CORPUS_SECONDS = 4  # whatever its size, with the opening of MLflow's store
_BYTES_A_TOKEN, _PACKED = 4.5, 3  # and how much smaller a compressed file is
_PURPOSES = {"plain": "the encoders", "student": "students", "learning curve": "the learning curve"}


@dataclass(frozen=True)
class Duration:
    stage: str
    work: str
    seconds: float | None  # None if it cannot be known beforehand


def text_bytes(plan: Plan) -> float | None:
    """Guess the size of the corpus's text from that of its files. A hub data set's is not known."""
    if plan.corpus.finished and plan.tokenizer.finished and plan.tokens.finished:
        return _BYTES_A_TOKEN * plan.tokens.summary["train"]["tokens"]
    sources = plan.recipe.corpus.all_sources
    if any(each.dataset for each in sources):
        return None
    lent = (read_splits(load_benchmark(name)).train for name in plan.recipe.corpus.source_benchmarks)
    characters = sum(len(text) for examples in lent for each in examples for text in each.texts)
    return characters + _size_of([each.path for each in sources if each.path])


def _size_of(patterns: list[str]) -> float:
    paths = (path for each in patterns for path in files.find(each).values())
    return sum(
        path.stat().st_size * (_PACKED if path.suffix in (".gz", ".zst", ".bz2", ".xz") else 1) for path in paths
    )


def corpus_duration(plan: Plan) -> Duration:
    if plan.corpus.finished:
        return Duration("corpus", "reused", 0)
    if (size := text_bytes(plan)) is None:
        return Duration("corpus", "it depends on the download", None)
    return Duration("corpus", f"about {size / 1e6:,.1f} MB, at a usual rate", _CORPUS_SECONDS + size / _BYTES_A_SECOND)


def finetune_durations(plan: Plan, base: ModelFiles, large: str | None, side_by_side: int) -> Iterator[Duration]:
    """Time a few steps on each benchmark. Fine-tunes that are finished are counted too."""
    for benchmark in plan.benchmarks:
        for each in _on_benchmark(plan, benchmark, base, large):
            yield Duration(each.stage, f"{benchmark.name}: {each.work}", (each.seconds or 0) / side_by_side)


def _on_benchmark(plan: Plan, benchmark: Benchmark, base: ModelFiles, large: str | None) -> Iterator[Duration]:
    settings = plan.recipe.finetune.of_benchmark(benchmark.name)
    splits, own = read_splits(benchmark), settings.self_training

    def pace_of(model: ModelFiles, chosen: Finetune) -> Pace:
        part = used_splits(benchmark.name, splits, chosen).parts[0]
        return measure_pace(prepare(benchmark.name, part, model, chosen), chosen)

    if steer := plan.recipe.steer:
        probing = probe_settings(settings, steer)
        count = steer.probe_seeds * (2 + len(steer.snapshot_steps(plan.recipe.pretrain.steps)) + len(steer.mixes))
        yield Duration("steer", f"{count} probes", count * pace_of(base, probing).plain(probing))
    pace, passages = pace_of(base, settings), 0
    if large:  # dev is likely to prefer it, so what follows is timed on it
        plain = next(workload(settings, models=2))
        yield Duration("finetune", f"{plain.count} for the small encoders", plain.count * pace.plain(settings))
        pace = pace_of(find_model(large), settings)
    if own:
        size = _size_of(own.unlabelled) if own.unlabelled else text_bytes(plan)
        passages = (
            own.passages if size is None else min(own.passages, round(size / _BYTES_A_TOKEN / pace.example_tokens))
        )
    for work in workload(settings, models=2 if plan.recipe.pretrain.steps else 1):
        its = (
            pace_of(find_model(own.teacher), work.settings)
            if own and own.teacher and work.purpose == "teacher"
            else pace
        )
        one = its.student(settings, passages) if work.purpose == "student" else its.plain(work.settings)
        seconds = work.count * one + work.labelling * its.labelling(passages)
        yield Duration("finetune", f"{work.count} for {_PURPOSES.get(work.purpose, 'the teacher')}", seconds)
    if settings.refit:
        used = used_splits(benchmark.name, splits, settings).parts[0]
        larger = sum(map(len, used.by_name.values())) / len(used.train)
        seconds = pace.student(settings, passages) if own else larger * pace.plain(settings)
        yield Duration("finetune", "1 on all the labels", seconds)
