"""Tests whether a difference between two models exceeds the noise of the seeds and of the test set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sublang.eval.scoring.metrics import Scoring, from_tally
from sublang.eval.scoring.records import ToTell, Verdict

LEVEL = 0.05
_RESAMPLES, _AT_ONCE = 2000, 250
_PAIRED_DEGREES = 8  # pairing halves the seeds' degrees of freedom, which costs more than it gains below this many
_POWER = 2.8  # a gap of this many standard errors is found four times out of five


@dataclass(frozen=True)
class Difference:
    """The model's mean score minus the baseline's. With one seed, or one test document, there is no interval."""

    difference: float
    low: float | None = None
    high: float | None = None
    p: float | None = None


@dataclass(frozen=True)
class Contrast:
    """Two models on one benchmark."""

    baseline: np.ndarray  # its score with each seed
    model: np.ndarray
    test_variance: float  # of the difference of their means, over samples of the test documents
    documents: int
    same_seeds: bool = False  # whether each seed gave both the same order of examples and the same new head

    @property
    def difference(self) -> float:
        return float(self.model.mean() - self.baseline.mean())

    @property
    def has_spread(self) -> bool:
        return min(len(self.baseline), len(self.model), self.documents) >= 2


Term = tuple[float, int]  # a share of a difference's variance, and its degrees of freedom


def resample(metric: Scoring | str, tallies: Sequence[np.ndarray], documents: Sequence[str]) -> np.ndarray:
    """Score each tally on the same bootstrap samples of the test documents. Returns [tallies, resamples]."""
    names, document_of = np.unique(documents, return_inverse=True)
    totals = np.zeros((len(names), len(tallies), max(each.shape[1] for each in tallies), 3), np.float32)
    for at, each in enumerate(tallies):
        np.add.at(totals[:, at, : each.shape[1]], document_of, each)
    parts = np.split(_draws(len(names)), _RESAMPLES // _AT_ONCE)
    return np.concatenate([from_tally(metric, np.tensordot(part.astype(np.float32), totals, 1)) for part in parts]).T


@lru_cache(maxsize=1)
def _draws(documents: int) -> np.ndarray:
    """Count how often each bootstrap sample draws each document. Returns [resamples, documents]."""
    random = np.random.default_rng(0)
    samples = (random.integers(documents, size=documents) for _ in range(_RESAMPLES))
    return np.stack([np.bincount(sample, minlength=documents).astype(np.uint8) for sample in samples])


def contrast(
    metric: Scoring | str,
    baseline: Sequence[np.ndarray],
    model: Sequence[np.ndarray],
    documents: Sequence[str],
    same_seeds: bool = False,
) -> Contrast:
    """Score two models, each given as one tally per seed. `documents` names each test example's document."""
    before, after = np.split(resample(metric, [*baseline, *model], documents), [len(baseline)])
    first, second = (np.array([from_tally(metric, tally.sum(0)) for tally in side]) for side in (baseline, model))
    count = len(set(documents))
    # A bootstrap's variance is (n - 1) / n of the true one, which matters with few documents.
    variance = float((after.mean(0) - before.mean(0)).var(ddof=1)) * count / max(count - 1, 1)
    return Contrast(first, second, variance, count, same_seeds)


def compare(
    metric: Scoring | str, baseline: Sequence[np.ndarray], model: Sequence[np.ndarray], documents: Sequence[str]
) -> Difference:
    """Compare two models on one benchmark."""
    return pool([contrast(metric, baseline, model, documents)])


def pool(contrasts: Sequence[Contrast], encoders: Sequence[float] = ()) -> Difference:
    """Test the mean difference over benchmarks. `encoders` holds that mean for each pretraining seed, if several.

    The test set's share of the variance comes from a paired bootstrap over documents. The seeds' share comes from their
    spread, with Student's t, because resampling three seeds would understate it. Both shares include the variance
    from seeds that err on different examples. It is left in twice: subtracting it raises false verdicts above 6%.
    """
    from scipy.special import stdtr, stdtrit

    difference = float(np.mean([each.difference for each in contrasts]))
    if not all(each.has_spread for each in contrasts):
        return Difference(difference)
    terms = [*_test_terms(contrasts), *_seed_terms(contrasts, encoders)]
    if (variance := _total(terms)) < 1e-12:
        return Difference(difference, difference, difference, 1.0 if abs(difference) < 1e-9 else 0.0)
    degrees = variance**2 / sum(share**2 / own for share, own in terms)  # Satterthwaite's
    margin = float(stdtrit(degrees, 1 - LEVEL / 2) * variance**0.5)
    p = float(2 * stdtr(degrees, -abs(difference) / variance**0.5))
    return Difference(difference, difference - margin, difference + margin, p)


def _test_terms(contrasts: Sequence[Contrast]) -> list[Term]:
    return [(each.test_variance / len(contrasts) ** 2, each.documents - 1) for each in contrasts]


def _seed_terms(contrasts: Sequence[Contrast], encoders: Sequence[float] = ()) -> list[Term]:
    def term(scores: Sequence[float] | np.ndarray, among: int = len(contrasts)) -> Term:
        return float(np.var(scores, ddof=1)) / len(scores) / among**2, len(scores) - 1

    if len(encoders) > 1:  # their spread holds that of their fine-tunes, and an encoder's luck is alike on all tasks
        return [term(encoders, 1), *(term(each.baseline) for each in contrasts)]
    pairs = sum(len(each.model) - 1 for each in contrasts if each.same_seeds) >= _PAIRED_DEGREES
    return [
        term(scores)
        for each in contrasts
        for scores in ([each.model - each.baseline] if pairs and each.same_seeds else [each.baseline, each.model])
    ]


def _total(terms: Sequence[Term]) -> float:
    return sum(share for share, _ in terms)


def needs_more_seeds(contrasts: Sequence[Contrast], margin: float) -> bool:
    """Whether the interval reaches further than `margin` points, and seeds are still a fifth or more of its variance.

    It never looks at the difference itself: stopping at the first verdict would make false ones common.
    """
    found = pool(contrasts)
    if found.high is None:
        return all(each.documents >= 2 for each in contrasts)
    return (
        found.high - found.difference > margin and _total(_seed_terms(contrasts)) > _total(_test_terms(contrasts)) / 4
    )


def to_tell(contrasts: Sequence[Contrast], gap: float) -> ToTell:
    """Estimate the seeds and the test examples that would find a gap of this size four times out of five."""
    seeds, allowed = min(len(each.model) for each in contrasts), (gap / _POWER) ** 2
    test, of_one_seed = _total(_test_terms(contrasts)), seeds * _total(_seed_terms(contrasts))
    # If the test sets alone take most of what is allowed, they and the seeds get half each.
    needed = max(seeds, math.ceil(of_one_seed / (allowed - test if test < 0.8 * allowed else allowed / 2)))
    return ToTell(gap=gap, seeds=needed, test_times=max(1, math.ceil(test / (allowed - of_one_seed / needed) - 1e-9)))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Correct p-values for multiple comparisons, by Holm's method."""
    ranked = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, at) in enumerate(ranked):
        corrected[at] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected


def verdict(difference: float, p: float | None) -> Verdict:
    if p is None or p >= LEVEL:
        return "cannot tell"
    return "better" if difference > 0 else "worse"
