"""Computes the BLURB score: the mean over six task types of each type's mean score (Gu et al., 2021)."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from sublang.eval.data.splits import REPEATED
from sublang.eval.scoring.outcomes import BenchmarkResult
from sublang.eval.scoring.records import BlurbScore, ScoreRow

PICO = "blurb_ebm_pico"
_NER = ("blurb_bc5_chem", "blurb_bc5_disease", "blurb_ncbi_disease", "blurb_bc2gm", "blurb_jnlpba")
# Each type's benchmarks, with the metric that their files must name.
TASK_TYPES = {
    "NER": dict.fromkeys(_NER, "f1"),
    "PICO": {PICO: "f1"},
    "relations": {"blurb_chemprot": "micro_f1", "blurb_ddi": "micro_f1", "blurb_gad": "f1"},
    "similarity": {"blurb_biosses": "pearson"},
    "classification": {"blurb_hoc": "micro_f1"},
    "QA": {"blurb_pubmedqa": "accuracy", "blurb_bioasq": "accuracy"},
}
METRICS = {name: metric for own in TASK_TYPES.values() for name, metric in own.items()}


def blurb_scores(outcomes: Sequence[BenchmarkResult], rows: Sequence[ScoreRow]) -> list[BlurbScore]:
    """Scores each model that has all 13 tasks, provided that each was run as BLURB runs it."""
    tasks = {each.benchmark.name: each for each in outcomes if each.benchmark.name in METRICS}
    if len(tasks) < len(METRICS) or any(map(departure, tasks.values())):
        return []
    own_files = [name for name, each in tasks.items() if not each.benchmark.is_public]
    found = []
    for model in dict.fromkeys(row.model for row in rows):
        scores = {row.benchmark: _task_score(row) for row in rows if row.model == model and row.benchmark in tasks}
        if len(scores) == len(tasks):
            by_type = {title: fmean(scores[name] for name in names) for title, names in TASK_TYPES.items()}
            found.append(BlurbScore(model=model, score=fmean(by_type.values()), by_type=by_type, own_files=own_files))
    return found


def departure(outcome: BenchmarkResult) -> str | None:
    """Says how a benchmark with the name of a BLURB task departs from that task, as far as its settings show."""
    benchmark, splits = outcome.benchmark, outcome.splits
    if (metric := METRICS.get(benchmark.name)) is None:
        return None
    if benchmark.official_metric != metric:
        return f"its metric is {benchmark.official_metric}, not {metric}"
    if splits.folds or splits.on_dev or not (benchmark.dev and benchmark.test):
        return "it does not use BLURB's own train, dev and test splits"
    if any(len(examples) < outcome.full_sizes[name] for name, examples in splits.by_name.items()):
        return "only a sample of its examples was used"
    if REPEATED in splits.notes:
        return "BLURB scores the test examples that are in training too, which takes repeated_text: score"
    if benchmark.name == PICO and not _is_by_word(splits.test):
        return "BLURB scores each word, which takes kind: ner and every I- tag relabelled as B-"
    if benchmark.name in ("blurb_chemprot", "blurb_ddi") and all(each.classes for each in splits.test):
        return "BLURB does not score the negative class, which takes multilabel: true and that label relabelled as null"
    return None


def _is_by_word(examples: Sequence[Any]) -> bool:
    return all(each.given_words and all(stop - start == 1 for start, stop, _ in each.spans) for each in examples)


def _task_score(row: ScoreRow) -> float:
    # PICO's metric is macro F1 over words. Where each word is an entity, that is the mean of the types' F1.
    return fmean(row.f1_by_label.values()) if row.benchmark == PICO else row.mean
