"""Is a difference between two models more than the luck of the seeds and of the test set?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sublang.eval.metrics import from_tally

LEVEL = 0.05
_RESAMPLES = 2000


@dataclass(frozen=True)
class Difference:
    """The model's mean score less the baseline's. With one seed, or one test document, there is no interval."""

    difference: float
    low: float | None = None
    high: float | None = None
    p: float | None = None


def compare(baseline: Sequence[np.ndarray], model: Sequence[np.ndarray], groups: Sequence[str]) -> Difference:
    """Compare two models, each given as one tally a seed; `groups` names each test example's document.

    The test set's share of the variance comes from a paired bootstrap over documents. The seeds' share comes from their
    spread, with Student's t, because resampling three seeds would understate it.
    """
    from scipy.special import stdtr, stdtrit

    scores = [np.array([from_tally(tally.sum(0)) for tally in side]) for side in (baseline, model)]
    difference = float(scores[1].mean() - scores[0].mean())
    names, group_of = np.unique(groups, return_inverse=True)
    if min(len(baseline), len(model), len(names)) < 2:
        return Difference(difference)

    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    draws = draws.astype(np.float32)

    def resampled(tally: np.ndarray) -> np.ndarray:
        by_group = np.zeros((len(names), *tally.shape[1:]), np.float32)
        np.add.at(by_group, group_of, tally)
        return from_tally(np.tensordot(draws, by_group, 1))

    before, after = (np.mean([resampled(tally) for tally in side], axis=0) for side in (baseline, model))
    variances = np.array([(after - before).var(ddof=1), *(side.var(ddof=1) / len(side) for side in scores)])
    if (variance := variances.sum()) < 1e-12:
        return Difference(difference, difference, difference, 1.0 if abs(difference) < 1e-9 else 0.0)
    freedom = (
        variance**2 / (variances**2 / (np.array([len(names), len(baseline), len(model)]) - 1)).sum()
    )  # Satterthwaite
    margin = float(stdtrit(freedom, 1 - LEVEL / 2) * variance**0.5)
    p = float(2 * stdtr(freedom, -abs(difference) / variance**0.5))
    return Difference(difference, difference - margin, difference + margin, p)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Correct p-values for having made several comparisons."""
    ranked = sorted((p, at) for at, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, at) in enumerate(ranked):
        corrected[at] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return corrected


def verdict(difference: float, p: float | None) -> str:
    if p is None or p >= LEVEL:
        return "cannot tell"
    return "better" if difference > 0 else "worse"
