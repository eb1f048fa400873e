"""results.json: every model's scores on every benchmark, and how each compares with the baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from sublang.artifacts import digest
from sublang.eval.benchmark import Benchmark
from sublang.eval.examples import Example
from sublang.eval.metrics import Scores, tally
from sublang.eval.significance import compare, holm, verdict

RESULTS_FORMAT = 1


@dataclass(frozen=True)
class Trial:
    """One fine-tune's outcome on the test set."""

    seed: int
    scores: Scores
    predictions: Sequence[Any]


@dataclass(frozen=True)
class Contest:
    """All trials on one benchmark, by model. The first model is the baseline."""

    benchmark: Benchmark
    test: Sequence[Example]
    trials: Mapping[str, Sequence[Trial]]


def summarise(contests: Sequence[Contest]) -> dict[str, Any]:
    comparisons = [comparison for contest in contests for comparison in _comparisons(contest)]
    for comparison, p in zip(comparisons, holm([each["p"] for each in comparisons]), strict=True):
        comparison.update(p=p, verdict=verdict(comparison["difference"], p))
    return {
        "format": RESULTS_FORMAT,
        "results": [_row(contest, model) for contest in contests for model in contest.trials],
        "comparisons": comparisons,
        "benchmarks": {
            contest.benchmark.name: {
                **contest.benchmark.model_dump(include={"kind", "caveat", "licence", "citation"}),
                "test_examples": len(contest.test),
            }
            for contest in contests
        },
    }


def _row(contest: Contest, model: str) -> dict[str, Any]:
    trials, metric = contest.trials[model], contest.benchmark.official_metric
    scores = [trial.scores.overall[metric] for trial in trials]
    labels = sorted({label for trial in trials for label in trial.scores.f1_by_label})
    return {
        "model": model,
        "benchmark": contest.benchmark.name,
        "metric": metric,
        "scores": scores,
        "mean": fmean(scores),
        "seeds": [trial.seed for trial in trials],
        "metrics": {name: fmean(trial.scores.overall[name] for trial in trials) for name in trials[0].scores.overall},
        "f1_by_label": {label: fmean(trial.scores.f1_by_label.get(label, 0) for trial in trials) for label in labels},
    }


def _comparisons(contest: Contest) -> list[dict[str, Any]]:
    benchmark, (baseline, *others) = contest.benchmark, contest.trials
    tallies = {
        model: [tally(benchmark.kind, benchmark.official_metric, contest.test, trial.predictions) for trial in trials]
        for model, trials in contest.trials.items()
    }
    groups = [digest(example.group or example.id) for example in contest.test]
    return [
        {"baseline": baseline, "model": model, "benchmark": benchmark.name}
        | asdict(compare(tallies[baseline], tallies[model], groups))
        for model in others
    ]
