"""Finds the encoders that `sublang init` can use, and measures what a recipe with them would take on this machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from sublang.config.catalogue import large_encoders, small_encoder
from sublang.config.recipe import Finetune, Pretrain
from sublang.config.steering import Steer
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.device import uses_gpu
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.splits import Splits
from sublang.finetune.selection.candidates import Candidate, line_up, planned_race, teacher_of
from sublang.finetune.selection.data import Data
from sublang.jobs.budget import Budget
from sublang.jobs.durations import Stopwatch, corpus_duration, start_duration
from sublang.jobs.plan import pretraining_seconds
from sublang.jobs.steering import planned_probes, probe_data
from sublang.pretrain.engine.trial import Trial, try_out
from sublang.pretrain.start import load_start
from sublang.runtime import console
from sublang.storage.models import ModelFiles, find_entrants, find_model

STEER = {"snapshots": 0, "mixes": [0.75]}
_RACED = 3  # large encoders
_TEACHER_SIZE = 12 * 768**2  # as `ModelFiles.size` gives it
_GENERAL_TOKENS = {"the": 1996, "of": 1997, "and": 1998}  # by which BERT's English vocabulary is recognised
_REPORT_SECONDS = 5


@dataclass
class Machine:
    model: ModelFiles
    large: list[ModelFiles]
    skipped: Mapping[str, str]
    start_seconds: float
    has_gpu: bool
    text_bytes: float
    task: tuple[Benchmark, Splits] | None
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    _trials: dict[tuple[str, str], Trial] = field(default_factory=dict)

    @classmethod
    def of(
        cls, given: str | None, domain: str | None, text_bytes: float, task: tuple[Benchmark, Splits] | None
    ) -> Self:
        start = start_duration().seconds or 0
        names = large_encoders(domain, uses_gpu())
        model = find_model(given or small_encoder())
        if given and not _can_be_taught(model):
            names = []
        large, skipped = find_entrants(names, most=_RACED if task else 1)
        console.note("timing this machine")
        return cls(model, large, skipped, start, uses_gpu(), text_bytes, task)

    def epoch_steps(self) -> int:
        data = self._data(Budget((self.model.name,)))
        pace = self.stopwatch.pace(Candidate("base", "encoder", data, self.model, data.settings))
        return pace.steps(len(data.used.train), data.settings)

    def seconds(self, budget: Budget) -> float:
        """Where a race is yet to choose, its largest encoder stands in."""
        bases = self._largest_first(budget.models)
        seconds = self.start_seconds + (corpus_duration(self.text_bytes).seconds or 0) + _REPORT_SECONDS
        if budget.steps:
            seconds += self._pretraining(budget, bases[0])
        if self.task:
            durations = self.stopwatch.durations(self._candidates(budget, bases), self.text_bytes)
            seconds += sum(duration.seconds or 0 for duration in durations)
        return seconds

    def _largest_first(self, names: tuple[str, ...]) -> list[ModelFiles]:
        return sorted(
            (model for model in (self.model, *self.large) if model.name in names), key=lambda model: -model.size
        )

    def _data(self, budget: Budget) -> Data:
        assert self.task
        data = Data.of(*self.task, Finetune.model_validate(budget.finetune_keys()))
        return replace(data, teachers=self._largest_first(budget.teachers) if budget.passages else ())

    def _candidates(self, budget: Budget, bases: list[ModelFiles]) -> list[Candidate]:
        data = self._data(budget)
        encoders = {"base": bases[0]} | ({"adapted": bases[0].standing_in("adapted")} if budget.steps else {})
        candidates = line_up(data, encoders, with_simple=True)
        if len(bases) > 1:
            candidates += planned_race([Candidate(base.name, "encoder", data, base, data.settings) for base in bases])
        if budget.steps and len(budget.teachers) > 1:
            candidates += planned_race([teacher_of(data, model) for model in self._largest_first(budget.teachers)])
        if budget.steer:
            steer = Steer.model_validate(STEER)
            candidates += planned_probes([probe_data(data, steer)], bases[0], steer, budget.steps)
        return candidates

    def _pretraining(self, budget: Budget, base: ModelFiles) -> float:
        settings = Pretrain.model_validate(budget.pretrain_keys())
        teacher = self._largest_first(budget.teachers)[0] if budget.objective == "distil" else None
        if (key := (base.name, budget.objective)) not in self._trials:
            start = load_start(base, None, Vocabulary.load(base.folder), settings, teacher)
            self._trials[key] = try_out(start.objective, settings)
        return pretraining_seconds(self._trials[key], settings, 0.02 * self.text_bytes)


def _can_be_taught(model: ModelFiles) -> bool:
    """Whether it is a general English encoder of at most half a teacher's size.

    One with another vocabulary may know another language or a field, and would unlearn that.
    """
    vocabulary = Vocabulary.load(model.folder).backend.get_vocab()
    is_small = model.size <= _TEACHER_SIZE / 2
    return is_small and not model.config.get("is_decoder") and vocabulary.items() >= _GENERAL_TOKENS.items()
