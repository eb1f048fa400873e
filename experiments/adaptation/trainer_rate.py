"""Prints the dev score of Trainer's first seed at a rate outside the study's three. No test set is scored."""

import argparse
from pathlib import Path

from run import BENCHMARKS, Unit
from trainer import Protocol, dev_score_of, task_of, train

from sublang.storage.models import find_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rate", type=float)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    options = parser.parse_args()
    for name in options.benchmarks:
        unit = Unit(name, Path(), ())
        model = find_model(unit.recipe.model)
        trained = train(task_of(unit.splits, model), model, options.rate, unit.recipe.seed, Protocol())
        print(f"{name}: dev {dev_score_of(trained):.1f} at {options.rate}")
