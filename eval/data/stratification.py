"""Divides documents between splits so that each label has its share in each. A document may hold any labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sublang.eval.data.examples import Example

_CANDIDATES = 200  # documents on each side among which a swap is looked for
_MOST_SWAPS = 2000
_TOLERANCE = 0.1  # of a label's share; a split that is this close for every label is left as it is


def stratified(examples: Sequence[Example], documents: Sequence[str], size: int) -> set[str]:
    """Returns `size` of the documents: the first ones, with swaps that bring every label near its share of them."""
    counts, pattern_of = _label_patterns(examples, documents)
    aside = np.arange(len(documents)) < size
    wanted = np.bincount(pattern_of) @ counts * size / len(documents)
    excess = np.bincount(pattern_of, aside) @ counts - wanted
    slack = np.maximum(_TOLERANCE * wanted, 0.5)
    # A deviation counts in relation to the label's size, as in a chi-squared test, so that rare labels matter.
    scaled = (counts / np.sqrt(wanted)).tocsr()
    weight = scaled.power(2).sum(1)
    for _ in range(_MOST_SWAPS):
        if (abs(excess) <= slack + 1e-9).all():
            break
        # What moving one document of each pattern would do to the sum of squared deviations.
        pull = scaled @ (excess / np.sqrt(wanted))
        out, into = weight - 2 * pull, weight + 2 * pull
        leaving, entering = _likeliest(aside, pattern_of, out), _likeliest(~aside, pattern_of, into)
        gone, come = pattern_of[leaving], pattern_of[entering]
        both = out[gone, None] + into[come] - 2 * (scaled[gone] @ scaled[come].T).toarray()
        if both.min() > -1e-9:
            break
        first, second = np.unravel_index(both.round(9).argmin(), both.shape)
        aside[[leaving[first], entering[second]]] = False, True
        excess += np.array([1, -1]) @ counts[[come[second], gone[first]]]
    return {document for document, chosen in zip(documents, aside, strict=True) if chosen}


def _label_patterns(examples: Sequence[Example], documents: Sequence[str]) -> tuple[Any, np.ndarray]:
    """Returns the distinct label counts, sparse [patterns, labels], and each document's. No label is a label too."""
    from scipy.sparse import csr_array

    labels: dict[str, list[str]] = {document: [] for document in documents}
    for example in examples:
        labels[example.document] += example.classes or ("",)
    patterns: dict[tuple[str, ...], int] = {}
    pattern_of = np.array([patterns.setdefault(tuple(sorted(own)), len(patterns)) for own in labels.values()])
    columns = {label: at for at, label in enumerate(sorted({label for own in patterns for label in own}))}
    cells = np.array([(row, columns[label]) for row, own in enumerate(patterns) for label in own])
    return csr_array((np.ones(len(cells)), cells.T)), pattern_of


def _likeliest(side: np.ndarray, pattern_of: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Returns the documents of one side whose move helps most, with only the first of each pattern."""
    firsts = np.full(len(change), len(side))
    np.minimum.at(firsts, pattern_of[side], np.flatnonzero(side))
    firsts = np.sort(firsts[firsts < len(side)])
    return firsts[np.argsort(change[pattern_of[firsts]].round(9), kind="stable")[:_CANDIDATES]]
