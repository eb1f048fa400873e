"""How much a document is like a target sample: the mean log ratio of its words' and word pairs' frequencies."""

from collections.abc import Iterable

import numpy as np

from sublang.domains.curation.ngrams import ngrams

_BITS = 18


def _features(words: np.ndarray) -> np.ndarray:
    return (np.concatenate([words, ngrams(words, 2)]) >> np.uint64(64 - _BITS)).astype(np.int64)


def count_features(texts: Iterable[np.ndarray]) -> np.ndarray:
    counts = np.zeros(1 << _BITS, np.int64)
    for words in texts:
        np.add.at(counts, _features(words), 1)
    return counts


def feature_weights(target: np.ndarray, corpus: np.ndarray) -> np.ndarray:
    """The sample is blended half and half with the corpus, so that what a small sample lacks costs little."""
    usual = (corpus + 1) / (corpus + 1).sum()
    return np.log(0.5 + 0.5 * target / target.sum() / usual)


def likeness(words: np.ndarray, weights: np.ndarray) -> float:
    return float(weights[_features(words)].mean()) if len(words) else -np.inf
