"""Scores, from 0 to 100. A prediction is a list of IOB2 tags, an answer's text or a label."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sublang.eval.examples import Kind
from sublang.eval.tags import to_spans

# Each kind's default comes first.
METRICS: dict[Kind, tuple[str, ...]] = {
    "ner": ("f1", "precision", "recall"),
    "qa": ("f1", "exact_match"),
    "classify": ("macro_f1", "micro_f1", "accuracy"),
}
_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Scores:
    overall: dict[str, float]
    f1_by_label: dict[str, float]


def score(kind: Kind, gold: Sequence[Any], predicted: Sequence[Any]) -> Scores:
    return {"ner": _score_entities, "qa": _score_answers, "classify": _score_labels}[kind](gold, predicted)


def tally(kind: Kind, metric: str, gold: Sequence[Any], predicted: Sequence[Any]) -> np.ndarray:
    """Each example's part in a metric, [examples, terms, 2], so that any resample can be scored by adding up.

    The metric is the mean, over the terms whose denominator is not zero, of numerator over denominator.
    """
    pairs = list(zip(gold, predicted, strict=True))
    if kind == "qa":
        return np.array([[[answer_scores(example, text)[metric], 1]] for example, text in pairs])
    if kind == "ner":
        spans = [(set(to_spans(example.tags)), set(to_spans(tags))) for example, tags in pairs]
        hits, true, found = np.array([[len(a & b), len(a), len(b)] for a, b in spans], dtype=float).T
        total = {"f1": (true + found) / 2, "precision": found, "recall": true}[metric]
        return np.stack([hits, total], axis=-1)[:, None]
    if metric != "macro_f1":
        return np.array([[[example.labels[0] == label, 1]] for example, label in pairs], dtype=float)
    labels = np.array(sorted({example.labels[0] for example in gold} | set(predicted)))
    true, found = np.array([each.labels[0] for each in gold])[:, None] == labels, np.array(predicted)[:, None] == labels
    return np.stack([true & found, (true.astype(float) + found) / 2], axis=-1)


def from_tally(totals: np.ndarray) -> np.ndarray:
    """Score tallies that were added up over examples, [..., terms, 2]."""
    counted = totals[..., 1] > 0
    return 100 * (totals[..., 0] / np.where(counted, totals[..., 1], 1)).sum(-1) / np.maximum(counted.sum(-1), 1)


def answer_scores(question: Any, text: str) -> dict[str, float]:
    """SQuAD's measures, from 0 to 1, each against the gold answer that suits it best."""
    guess = _answer_words(text)
    golds = [_answer_words(answer.text) for answer in question.answers] or [[]]

    def overlap(gold: list[str]) -> float:
        shared = (Counter(gold) & Counter(guess)).total()
        return 2 * shared / (len(gold) + len(guess)) if gold or guess else 1.0

    return {"f1": max(map(overlap, golds)), "exact_match": float(guess in golds)}


def _answer_words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()


def _score_answers(gold: Sequence[Any], predicted: Sequence[str]) -> Scores:
    each = [answer_scores(question, text) for question, text in zip(gold, predicted, strict=True)]
    return Scores({name: 100 * float(np.mean([row[name] for row in each])) for name in METRICS["qa"]}, {})


def _score_entities(gold: Sequence[Any], predicted: Sequence[Sequence[str]]) -> Scores:
    from seqeval.metrics.sequence_labeling import precision_recall_fscore_support

    # Both sides are valid IOB2, on which seqeval's default and strict modes agree.
    true, found = [list(example.tags) for example in gold], [list(tags) for tags in predicted]
    kinds = sorted({tag[2:] for tags in true + found for tag in tags if tag != "O"})
    precision, recall, f1, _ = precision_recall_fscore_support(true, found, average="micro", zero_division=0)
    by_kind = precision_recall_fscore_support(true, found, zero_division=0)[2]
    return _percent({"f1": f1, "precision": precision, "recall": recall}, dict(zip(kinds, by_kind, strict=True)))


def _score_labels(gold: Sequence[Any], predicted: Sequence[str]) -> Scores:
    from sklearn.metrics import accuracy_score, f1_score

    true = [example.labels[0] for example in gold]
    labels = sorted({*true, *predicted})
    overall = {f"{mean}_f1": f1_score(true, predicted, average=mean, zero_division=0) for mean in ("macro", "micro")}
    by_label = f1_score(true, predicted, labels=labels, average=None, zero_division=0)
    return _percent(overall | {"accuracy": accuracy_score(true, predicted)}, dict(zip(labels, by_label, strict=True)))


def _percent(*shares: dict[str, Any]) -> Scores:
    return Scores(*({name: 100 * float(value) for name, value in each.items()} for each in shares))
