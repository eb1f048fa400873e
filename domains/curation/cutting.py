"""Cuts a benchmark's text out of a document, and keeps the rest."""

import re

import numpy as np

from sublang.domains.curation.decontamination import matches
from sublang.domains.curation.ngrams import WordHashes, word_spans

_BORDER = re.compile(r"[.!?]\s+|\n\s*")
_REACH = 200  # characters; a sentence that runs on for longer is cut at the match itself


def without_passages(text: str, benchmark_ngrams: np.ndarray) -> str:
    """Remove each sentence or line that has part of one of the n-grams, which are sorted.

    Whole sentences go, since the rest of one would be a fragment, and often a lightly edited piece of the same item.
    """
    # What was on both sides of a cut may join into another n-gram.
    while len(places := _matches(text, benchmark_ngrams)):
        borders = np.array([0, *(each.end() for each in _BORDER.finditer(text)), len(text)])
        starts = borders[np.searchsorted(borders, places[:, 0], "right") - 1]
        stops = borders[np.searchsorted(borders, places[:, 1])]
        starts = np.where(places[:, 0] - starts <= _REACH, starts, places[:, 0])
        stops = np.where(stops - places[:, 1] <= _REACH, stops, places[:, 1])
        pieces = (text[start:stop].strip() for start, stop in zip([0, *stops], [*starts, len(text)], strict=True))
        text = "\n\n".join(filter(None, pieces))
    return text


def _matches(text: str, benchmark_ngrams: np.ndarray) -> np.ndarray:
    """Returns the characters of each shared n-gram, [matches, 2], in order."""
    if not len(words := WordHashes().of(text)):
        return np.zeros((0, 2), int)
    *_, first, sizes = matches([words], benchmark_ngrams)
    if not len(first):
        return np.zeros((0, 2), int)
    spans, order = word_spans(text), np.argsort(first, kind="stable")
    # A short match may end before a longer one that began earlier.
    return np.c_[spans[first[order], 0], np.maximum.accumulate(spans[(first + sizes - 1)[order], 1])]
