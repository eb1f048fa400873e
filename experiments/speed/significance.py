"""How often the verdict calls two simulated classifiers different, for each true gap between them.

Both have an accuracy near 75% on the same test items. Each seed moves a run's accuracy by a normal deviation, and each
run errs on some items of its own; `disagreement` is the share of items on which two equally good runs differ. Half of
that noise belongs to the model and half to the seed. For comparison, a bootstrap that resamples the seeds as well.
"""

import argparse

import numpy as np
from scipy.special import ndtri

from sublang.eval.scoring.significance import LEVEL, compare, resample

ACCURACY = 0.75


def runs(
    random: np.random.Generator,
    shared: np.ndarray,
    own: float,
    accuracy: float | np.ndarray,
    seeds: int,
    deviation: float,
) -> np.ndarray:
    """[seeds, items], true where right. `own` is the share of an item's variance in difficulty that is not `shared`."""
    noise = random.normal(size=len(shared)) + random.normal(size=(seeds, len(shared)))
    difficulty = (1 - own) ** 0.5 * shared + (own / 2) ** 0.5 * noise
    return difficulty < ndtri(accuracy + random.normal(0, deviation / 100, (seeds, 1)))


def own_share(disagreement: float) -> float:
    def reached(own: float) -> float:
        random = np.random.default_rng(0)
        shared = random.normal(size=100_000)
        return float(np.mean(runs(random, shared, own, ACCURACY, 1, 0) != runs(random, shared, own, ACCURACY, 1, 0)))

    return min(np.linspace(0, 1, 201), key=lambda own: abs(reached(own) - disagreement))


def called_different(options: argparse.Namespace, own: float, seeds: int, gap: float) -> tuple[float, float]:
    """The share of trials, by sublang's verdict and by resampling seeds. With a gap, only the right sign counts."""
    random, documents, found = np.random.default_rng([seeds, round(10 * gap)]), list(map(str, range(options.items))), []
    for _ in range(options.trials if gap else 8 * options.trials):
        shared = random.normal(size=options.items)
        sides = [runs(random, shared, own, ACCURACY + each / 100, seeds, options.deviation) for each in (0, gap)]
        before, after = ([np.c_[run, np.ones((len(run), 2))][:, None] for run in side] for side in sides)
        ours = compare("accuracy", before, after, documents)
        plain = False
        if not gap:
            scores = resample("accuracy", before + after, documents).reshape(2, seeds, -1)
            means = np.take_along_axis(scores, random.integers(seeds, size=scores.shape), 1).mean(1)
            low, high = np.quantile(means[1] - means[0], [LEVEL / 2, 1 - LEVEL / 2])
            plain = low > 0 or high < 0
        found.append((ours.p < LEVEL and (not gap or ours.difference > 0), plain))
    return tuple(np.mean(found, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--deviation", type=float, default=1.0, help="of a seed, in points")
    parser.add_argument("--trials", type=int, default=250, help="for each gap; eight times as many with no gap")
    parser.add_argument("--disagreement", type=float, nargs="+", default=[0.05, 0.1, 0.2])
    parser.add_argument("--gaps", type=float, nargs="+", default=[3, 4, 5])
    options = parser.parse_args()
    for disagreement in options.disagreement:
        own = own_share(disagreement)
        for seeds in (3, 5):
            ours, plain = called_different(options, own, seeds, 0)
            gaps = [f"gap {gap:g}: {called_different(options, own, seeds, gap)[0]:.1%}" for gap in options.gaps]
            none = f"no gap: {ours:.1%} (resampling seeds: {plain:.1%})"
            print(f"disagreement {disagreement:.0%}, {seeds} seeds", none, *gaps, sep="; ", flush=True)


if __name__ == "__main__":
    main()
