"""Texts as hashes of runs of words. Case, punctuation and spacing play no part."""

import re

import numpy as np
import xxhash

_WORD = re.compile(r"[^\W_]+")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class WordHashes(dict[str, int]):
    """Hashes words, remembering those seen. Use one for a shard's worth of text."""

    def __missing__(self, word: str) -> int:
        value = self[word] = xxhash.xxh3_64_intdigest(word.encode())
        return value

    def of(self, text: str) -> np.ndarray:
        words = _WORD.findall(text.lower())
        return np.fromiter(map(self.__getitem__, words), np.uint64, len(words))


def ngrams(words: np.ndarray, size: int) -> np.ndarray:
    """A hash for each run of `size` words. A shorter text is one run."""
    size = min(size, len(words))
    count = len(words) - size + 1
    hashes = words[:count].copy()
    for offset in range(1, size):
        hashes *= _MULTIPLIER
        hashes += words[offset : offset + count]
    return hashes
