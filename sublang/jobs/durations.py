"""Estimates how long the stages other than pretraining will take, for `sublang run --plan`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sublang.config.recipe import Finetune
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.finetune.selection.candidates import Candidate, line_up, planned_fits
from sublang.finetune.selection.data import Data
from sublang.finetune.training.preparation import prepare
from sublang.finetune.training.timing import Pace, measure_pace
from sublang.inputs import files
from sublang.jobs.steering import planned_probes, probe_data
from sublang.stages.keys import Plan
from sublang.storage.models import ModelFiles

_BYTES_A_SECOND = 1.4e6  # of text, into a corpus and a token store, on two cores
_CORPUS_SECONDS = 4  # whatever its size, with the opening of MLflow's store
_BYTES_A_TOKEN, _PACKED = 4.5, 3  # and how much smaller a compressed file is
_PURPOSES = {
    "probe": "steering",
    "encoder": "the encoders",
    "teacher": "the teacher",
    "student": "students",
    "learning_curve": "the learning curve",
}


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


def finetune_durations(plan: Plan, models: Mapping[str, ModelFiles], side_by_side: int) -> Iterator[Duration]:
    """Time a few steps of each model on each benchmark. Fine-tunes that are finished are counted too.

    The last of `models` is the one that dev is likeliest to prefer.
    """
    recipe = plan.recipe
    for benchmark in plan.benchmarks:
        data = Data.of(benchmark, read_splits(benchmark), recipe.finetune.of_benchmark(benchmark.name))
        candidates = line_up(data, dict(reversed([*models.items()])))
        if recipe.steer:
            samples = [probe_data(data, recipe.steer)]
            candidates = planned_probes(samples, models["base"], recipe.steer, recipe.pretrain.steps) + candidates
        for stage, work, seconds in _estimates(plan, data, candidates):
            yield Duration(stage, f"{data.name}: {work}", seconds / side_by_side)


def _estimates(plan: Plan, data: Data, candidates: Sequence[Candidate]) -> Iterator[tuple[str, str, float]]:
    paces: dict[tuple[str, bool], Pace] = {}

    def pace_of(candidate: Candidate) -> Pace:
        key = candidate.model.fingerprint, candidate.role == "probe"
        if key not in paces:
            splits = candidate.data.views[0].splits
            paces[key] = measure_pace(
                prepare(data.name, splits, candidate.model, candidate.settings), candidate.settings
            )
        return paces[key]

    def seconds_of(candidate: Candidate) -> float:
        if candidate.role == "student":
            return pace_of(candidate).student(candidate.settings, passages)
        return pace_of(candidate).plain(candidate.settings)

    by_role = {candidate.role: candidate for candidate in reversed(candidates)}
    passages = _passages(plan, data.settings, pace_of(by_role["encoder"]))
    fits = planned_fits(candidates, plan.out, plan.recipe.seed)
    for role in (role for role in _PURPOSES if role in by_role):
        fitted = [fit.candidate for fit in fits if fit.candidate.role == role]
        seconds = sum(map(seconds_of, fitted))
        if role == "teacher":
            seconds += by_role[role].settings.seeds * len(data.views) * pace_of(by_role[role]).labelling(passages)
        yield "steer" if role == "probe" else "finetune", f"{len(fitted)} for {_PURPOSES[role]}", seconds
    if data.settings.refit:
        splits = data.views[0].splits
        larger = sum(map(len, splits.by_name.values())) / len(splits.train)
        seconds = seconds_of(by_role["student"]) if "student" in by_role else larger * seconds_of(by_role["encoder"])
        yield "finetune", "1 on all the labels", seconds


def _passages(plan: Plan, settings: Finetune, pace: Pace) -> int:
    if not (self_training := settings.self_training):
        return 0
    size = _size_of(self_training.unlabelled) if self_training.unlabelled else text_bytes(plan)
    if size is None:
        return self_training.passages
    return min(self_training.passages, round(size / _BYTES_A_TOKEN / pace.example_tokens))
