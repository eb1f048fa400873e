"""How often a score's 95% interval holds the true score, on simulated test sets with a rare label."""

import argparse
from itertools import product

import numpy as np

from sublang.eval.scoring.intervals import interval
from sublang.eval.scoring.metrics import Scoring, from_tally

# Each label's share of the examples, and the share of its examples that the model gets right.
CLASSIFIERS = {
    "2 labels, 5% rare, found 60%": ([0.95, 0.05], [0.98, 0.6]),
    "2 labels, 3% rare, found 90%": ([0.97, 0.03], [0.995, 0.9]),
    "2 labels, 5% rare, found 20%": ([0.95, 0.05], [0.99, 0.2]),
    "3 labels, 2% rare, found 30%": ([0.58, 0.4, 0.02], [0.9, 0.85, 0.3]),
    "4 labels, 5% rare, found 50%": ([0.5, 0.3, 0.15, 0.05], [0.9, 0.8, 0.7, 0.5]),
    "10 labels, 1% rarest, found 40%": (
        [0.3, 0.2, 0.15, 0.1, 0.08, 0.06, 0.05, 0.03, 0.02, 0.01],
        np.linspace(0.9, 0.4, 10),
    ),
}


def joint_shares(shares: list[float], recalls: list[float]) -> np.ndarray:
    """Returns the probability of each [gold, predicted]. An error goes to another label by that label's share."""
    others = np.array(shares) * (1 - np.eye(len(shares)))
    given_gold = np.diag(recalls) + others / others.sum(1, keepdims=True) * (1 - np.array(recalls))[:, None]
    return np.array(shares)[:, None] * given_gold


def tally_of(metric: str, labels: int, cells: np.ndarray) -> np.ndarray:
    """Returns the tally of examples, each given as its place in the flattened [gold, predicted]."""
    true, found = (np.eye(labels)[each] for each in np.divmod(cells, labels))
    by_label = np.stack([true * found, true, found], -1)
    return {"macro_f1": by_label, "accuracy": by_label.sum(1, keepdims=True), "f1": by_label[:, -1:]}[metric]


def coverage(joint: np.ndarray, metric: str, size: int, trials: int) -> tuple[float, float]:
    """Returns the share of test sets whose interval holds the true score, and the intervals' mean width."""
    scoring, labels, random = Scoring("classify", metric), len(joint), np.random.default_rng(0)
    true = from_tally(scoring, np.tensordot(joint.ravel(), tally_of(metric, labels, np.arange(joint.size)), 1))
    tallies = (tally_of(metric, labels, random.choice(joint.size, size, p=joint.ravel())) for _ in range(trials))
    low, high = np.array([interval(scoring, [each], list(map(str, range(size))), labels) for each in tallies]).T
    return float(np.mean((low <= true) & (true <= high))), float(np.mean(high - low))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100, help="examples in a test set")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    for (name, classifier), metric in product(CLASSIFIERS.items(), ("macro_f1", "f1", "accuracy")):
        held, width = coverage(joint_shares(*classifier), metric, options.size, options.trials)
        print(f"{name}, {metric}: holds the true score {held:.1%} of the time, {width:.0f} points wide", flush=True)
