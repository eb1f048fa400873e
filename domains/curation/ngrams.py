"""Hashes the words and word n-grams of a text, ignoring case, punctuation and spacing."""

import re
from collections.abc import Iterator

import numpy as np
import xxhash

_WORD = re.compile(r"[^\W_]+")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class WordHashes(dict[str, int]):
    """Hashes words, with a cache that is never emptied. Use a new one for each batch."""

    def __missing__(self, word: str) -> int:
        value = self[word] = xxhash.xxh3_64_intdigest(word.encode())
        return value

    def of(self, text: str) -> np.ndarray:
        words = _WORD.findall(text.lower())
        return np.fromiter(map(self.__getitem__, words), np.uint64, len(words))


def word_spans(text: str) -> np.ndarray:
    """Returns the first and the end character of each word that `WordHashes.of` hashes, [words, 2]."""
    spans = np.array([each.span() for each in _WORD.finditer(text.lower())])
    ends = np.cumsum([len(each.lower()) for each in text])  # "İ" becomes two characters
    return np.searchsorted(ends, spans - [0, 1], "right") + np.array([0, 1])


def ngrams(words: np.ndarray, size: int) -> np.ndarray:
    """Hash each n-gram of `size` words. A shorter text gives one hash."""
    *_, hashes = words[:0], *growing_ngrams(words, size)
    return hashes


def growing_ngrams(words: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield the hashes of the n-grams of one word, of two, and so on. Each array is overwritten by the next."""
    hashes = np.zeros(len(words) + 1, np.uint64)
    for offset in range(min(size, len(words))):
        hashes = hashes[:-1]
        hashes *= _MULTIPLIER
        hashes += words[offset:]
        yield hashes
