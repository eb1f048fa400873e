"""How often the overall verdict finds a mean gap over simulated benchmarks, with fixed seeds and with added ones.

The classifiers are those of significance.py. For accuracy the bootstrap's variance has a closed form, which stands in
for it here. `--pairing` is the correlation between the two models' luck with one seed.
"""

import argparse

import numpy as np
from significance import ACCURACY, own_share, runs

from sublang.eval.scoring.significance import Contrast, needs_more_seeds, pool, verdict


def simulate(
    random: np.random.Generator, options: argparse.Namespace, own: float, gap: float, seeds: int
) -> np.ndarray:
    """Returns [2, seeds, items], true where a run of the baseline or of the model is right."""
    shared, luck = random.normal(size=options.items), random.normal(0, options.deviation / 100, (seeds, 1))
    alone = options.deviation * (1 - options.pairing) ** 0.5
    means = [ACCURACY + each / 100 + options.pairing**0.5 * luck for each in (0, gap)]
    return np.stack([runs(random, shared, own, mean, seeds, alone) for mean in means])


def contrast_of(right: np.ndarray) -> Contrast:
    by_item = 100 * (right[1].mean(0) - right[0].mean(0))
    return Contrast(*100 * right.mean(2), by_item.var() / len(by_item), len(by_item), same_seeds=True)


def trial(
    random: np.random.Generator, options: argparse.Namespace, own: float, gap: float, limits: tuple[int, int]
) -> tuple[str, int]:
    """Returns the verdict, and the number of seeds at which it was given."""
    benchmarks = [simulate(random, options, own, gap, limits[1]) for _ in range(options.benchmarks)]
    for seeds in range(limits[0], limits[1] + 1):
        contrasts = [contrast_of(each[:, :seeds]) for each in benchmarks]
        if not needs_more_seeds(contrasts, options.margin):
            break
    found = pool(contrasts)
    return verdict(found.difference, found.p), seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", type=int, default=6)
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--gap", type=float, default=1.5)
    parser.add_argument("--margin", type=float, default=1.0)
    parser.add_argument("--deviation", type=float, default=1.0, help="of a seed, in points")
    parser.add_argument("--pairing", type=float, default=0.0)
    parser.add_argument("--trials", type=int, default=1000, help="with the gap; four times as many with none")
    parser.add_argument("--disagreement", type=float, nargs="+", default=[0.05, 0.1, 0.2])
    options = parser.parse_args()
    for disagreement in options.disagreement:
        own = own_share(disagreement)
        for limits in ((3, 3), (5, 5), (3, 10)):
            random = np.random.default_rng([*limits, round(100 * disagreement)])
            none = [trial(random, options, own, 0, limits)[0] for _ in range(4 * options.trials)]
            verdicts, seeds = zip(
                *(trial(random, options, own, options.gap, limits) for _ in range(options.trials)), strict=True
            )
            print(
                f"disagreement {disagreement:.0%}, {limits[0]} to {limits[1]} seeds ({np.mean(seeds):.1f} used): "
                f"false verdicts {1 - none.count('cannot tell') / len(none):.1%}, "
                f"gap found {verdicts.count('better') / len(verdicts):.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
