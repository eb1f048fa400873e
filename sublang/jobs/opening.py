"""What a run does before it builds the corpus: it races the recipe's encoders, and keeps a first task model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sublang.config.recipe import Recipe
from sublang.errors import SublangError
from sublang.eval.scoring.records import Raced
from sublang.finetune.selection.candidates import Candidate, Fit, planned_race, simple_of, teacher_of
from sublang.finetune.selection.data import Data
from sublang.finetune.selection.evaluation import Evaluator, Observer
from sublang.finetune.selection.job import Job, evaluating, offer
from sublang.finetune.selection.keeping import is_provisional, shelve_outdated
from sublang.finetune.selection.race import race
from sublang.stages.keys import Plan
from sublang.storage.models import ModelFiles, find_entrants
from sublang.storage.run_folder import claim


@dataclass(frozen=True)
class Entrants:
    recipe: Recipe  # whose lists begin with a model that can be had
    found: Mapping[str, Sequence[ModelFiles]]  # by the key that lists them
    skipped: Mapping[str, Mapping[str, str]]

    def models(self, plans: Sequence[Plan]) -> list[ModelFiles]:
        """All that the run may start from or learn from."""
        listed = [model for models in self.found.values() for model in models]
        return [*listed, *(model for plan in plans for model in plan.models)]

    def candidates(self, key: str, benchmarks: Sequence[Data]) -> dict[str, list[Candidate]]:
        return {model.name: [entrant_of(key, data, model) for data in benchmarks] for model in self.found[key]}


@dataclass
class Unobserved:
    """Notes the race's fine-tunes, which MLflow can show only once the run's base is known."""

    raced: list[tuple[Fit, bool]] = field(default_factory=list)

    @contextmanager
    def watching(self, fit: Fit, is_search: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
        yield lambda row: None
        if fit.candidate.is_racing:
            self.raced.append((fit, is_search))

    def kept(self, fit: Fit, folder: Path, refit: bool) -> None:
        pass


@dataclass(frozen=True)
class Opening:
    recipe: Recipe  # whose lists begin with their winners
    race: Sequence[Raced] = ()
    fits: Sequence[tuple[Fit, bool]] = ()

    def show_to(self, observer: Observer) -> None:
        for fit, is_search in self.fits:
            with observer.watching(fit, is_search):
                pass


def entrant_of(key: str, data: Data, model: ModelFiles) -> Candidate:
    if key == "model":
        return Candidate(model.title, "encoder", data, model, data.settings)
    return teacher_of(data, model)


def find_all_entrants(recipe: Recipe) -> Entrants:
    found = {}
    skipped = {}
    for key, names in recipe.races.items():
        found[key], skipped[key] = find_entrants(names, recipe.tokenizer.lowercase if key == "model" else None)
        if not found[key]:
            reason = next(iter(skipped[key].values()))
            raise SublangError(f"{key}: none of these can be had: {reason}. Check the network, or give a local folder.")
        recipe = _led_by(recipe, key, found[key][0].name)
    return Entrants(recipe, found, skipped)


def open_run(recipe: Recipe, start: Plan, entrants: Entrants, benchmarks: Sequence[Data], job: Job) -> Opening:
    """`start` is the phase in which the last one's model begins. Every fine-tune here is one that is needed later."""
    lacking = [data for data in benchmarks if data.name in job.kept_in and is_provisional(job.kept_in[data.name])]
    if start.recipe.from_scratch is not None or not (recipe.races or lacking):
        return Opening(recipe)
    races = {key: entrants.candidates(key, benchmarks) for key in recipe.races}
    races_base = "model" in races and start.base in entrants.found["model"]
    planned = _planned(races, lacking, start.base)

    observer = Unobserved()
    job = replace(job, observer=observer, leaves_device=True)
    entries: list[Raced] = []
    with claim(job.out, sources=job.sources), evaluating(planned, job) as evaluator:
        shelve_outdated(job.out)
        for data in lacking:
            _keep_first(simple_of(_first_seed(data, start.base)), job, evaluator)
        if not races_base:
            _keep_first([_first_seed(data, start.base) for data in lacking], job, evaluator)
        for key, by_model in races.items():
            raced = race(key, by_model, evaluator, entrants.skipped[key])
            entries += raced.entries
            recipe = _led_by(recipe, key, raced.winner)
            winners = [winner for winner in by_model[raced.winner] if winner.data in lacking]
            if key == "model" and races_base:
                _keep_first([_first_seed(winner.data, winner.model) for winner in winners], job, evaluator)
            elif key != "model":
                _keep_teachers(winners, start.base, job, evaluator)
    _free_the_gpu()
    return Opening(recipe, entries, observer.raced)


def _planned(
    races: Mapping[str, Mapping[str, Sequence[Candidate]]], lacking: Sequence[Data], base: ModelFiles
) -> list[Candidate]:
    """The first entrant of each race stands in for its winner."""
    planned = [_first_seed(data, base) for data in lacking]
    planned += [simple for first in planned for simple in simple_of(first)]
    for key, by_model in races.items():
        for entrants in zip(*by_model.values(), strict=True):
            planned += planned_race(entrants)
            if key != "model" and entrants[0].data in lacking and _labels_passages(entrants[0]):
                planned.append(entrants[0].changed(seeds=1))
    return planned


def _labels_passages(teacher: Candidate) -> bool:
    return teacher.data.races_teachers and teacher.model in teacher.data.teachers


def _first_seed(data: Data, base: ModelFiles) -> Candidate:
    candidate = Candidate("base", "encoder", data, base, data.settings)
    return candidate.changed(seeds=1, learning_rate=candidate.rates[0])


def _keep_first(candidates: Sequence[Candidate], job: Job, evaluator: Evaluator) -> None:
    for candidate in candidates:
        evaluator.submit(candidate)
    for candidate in candidates:
        offer([evaluator.evaluate(candidate)], job, evaluator)


def _keep_teachers(teachers: Sequence[Candidate], base: ModelFiles, job: Job, evaluator: Evaluator) -> None:
    """One that is to label passages too is fine-tuned now, as it is the best model until its student is ready."""
    for teacher in filter(_labels_passages, teachers):
        compared = [_first_seed(teacher.data, base), teacher.changed(seeds=1)]
        offer(list(map(evaluator.evaluate, compared)), job, evaluator)


def _led_by(recipe: Recipe, key: str, first: str) -> Recipe:
    return recipe.with_models(key, sorted(recipe.races[key], key=lambda name: name != first))


def _free_the_gpu() -> None:
    import gc

    import torch

    gc.collect()
    torch.cuda.empty_cache()
