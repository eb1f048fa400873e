"""Finds the documents that contain a benchmark's dev or test text, by shared word 13-grams or whole sentences."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sublang.config.recipe import Decontaminate
from sublang.domains.curation.ngrams import WordHashes, growing_ngrams, ngrams

NGRAM_SIZE = 13
FEWEST_WORDS = 6  # a shorter item is in other texts by chance, and is found only where it is a whole document
STOCK_WORDS = 8  # a shorter item that recurs is a stock phrase
_FILTER_BITS = 22
# A document that shares this many n-grams with one item holds a passage of it, however long the item is.
PASSAGE_NGRAMS = 40


@dataclass(frozen=True)
class BenchmarkNgrams:
    """An index of the n-grams of the benchmark items that must not be trained on."""

    ngrams: np.ndarray  # their hashes, sorted and distinct
    pairs: np.ndarray  # [2, n]: an index into `ngrams`, and an item that has it
    names: list[str]  # of the items
    words: np.ndarray  # [items], how many each has

    @classmethod
    def of(cls, items: Mapping[str, str]) -> "BenchmarkNgrams":
        """`items` maps each text to its name."""
        hasher = WordHashes()
        words = [hasher.of(text) for text in items]
        own = [np.unique(ngrams(each, NGRAM_SIZE)) for each in words]
        hashes, places = np.unique(np.concatenate([np.zeros(0, np.uint64), *own]), return_inverse=True)
        owners = np.repeat(np.arange(len(own)), [len(each) for each in own])
        return cls(hashes, np.stack([places, owners]), list(items.values()), np.array([len(each) for each in words]))


def matches(texts: Sequence[np.ndarray], benchmark_ngrams: np.ndarray) -> np.ndarray:
    """Find benchmark n-grams in `texts`, which are word hashes.

    Returns [4, n]: a text's index, the n-gram's index, its first word in the text, and its number of words.
    """
    found = [np.zeros((4, 0), np.int64)]
    if not len(benchmark_ngrams):
        return found[0]
    lengths, words = np.array([len(each) for each in texts]), np.concatenate(texts)
    ends = np.cumsum(lengths)
    # One look-up by a hash's leading bits rules out most places, far sooner than a search would.
    possible, shift = np.zeros(1 << _FILTER_BITS, bool), np.uint64(64 - _FILTER_BITS)
    possible[benchmark_ngrams >> shift] = True
    for size, hashes in enumerate(growing_ngrams(words, NGRAM_SIZE), 1):
        starts = (ends - size)[lengths == size] if size < FEWEST_WORDS else np.flatnonzero(possible[hashes >> shift])
        documents = np.searchsorted(ends, starts, "right")
        places = np.searchsorted(benchmark_ngrams, hashes[starts]).clip(max=len(benchmark_ngrams) - 1)
        real = (benchmark_ngrams[places] == hashes[starts]) & (starts + size <= ends[documents])
        firsts = starts - (ends - lengths)[documents]
        found.append(np.stack([documents, places, firsts, np.full_like(starts, size)])[:, real])
    return np.concatenate(found, axis=1)


def shared_ngrams(texts: Sequence[np.ndarray], benchmark_ngrams: np.ndarray) -> np.ndarray:
    """Returns the distinct pairs of a text's index and an n-gram's, [2, n]."""
    return np.unique(matches(texts, benchmark_ngrams)[:2], axis=1).astype(np.int32)


def contaminated(
    shared: Callable[[], Iterable[np.ndarray]], benchmarks: BenchmarkNgrams, settings: Decontaminate
) -> tuple[np.ndarray, np.ndarray]:
    """Return the documents to drop, and the item that each overlaps most.

    `shared` gives the whole corpus's matches, a batch at a time, and is called twice. Matches of boilerplate grow with
    the corpus, so they are never held all at once.
    """
    document_counts = np.zeros(len(benchmarks.ngrams), np.int64)
    for pairs in shared():
        np.add.at(document_counts, pairs[1], 1)
    found = [np.zeros((2, 0), np.int64)]
    if not document_counts.any():
        return found[0][0], found[0][1]
    from scipy.sparse import csr_array

    hashes, items = benchmarks.pairs
    by_item, sizes = csr_array((np.ones(len(hashes)), (hashes, items))), np.bincount(items)
    distinctive = (document_counts > 0) & (document_counts < settings.boilerplate)
    # An item has leaked if the corpus as a whole holds enough of it, even in pieces.
    leaked = np.bincount(items, distinctive[hashes]) >= settings.overlap * sizes

    def in_common(documents: np.ndarray, held: np.ndarray, count: int) -> Any:
        return (csr_array((np.ones(len(held)), (documents, held)), (count, len(benchmarks.ngrams))) @ by_item).tocoo()

    for pairs in filter(np.size, shared()):
        names, documents = np.unique(pairs[0], return_inverse=True)
        telling = distinctive[pairs[1]]
        part = in_common(documents[telling], pairs[1][telling], len(names))
        is_leak = leaked[part.col] | (part.data >= PASSAGE_NGRAMS)
        # However often it recurs, a whole item is one that the model would have seen.
        whole = in_common(documents, pairs[1], len(names))
        is_whole = (whole.data == sizes[whole.col]) & (benchmarks.words[whole.col] >= STOCK_WORDS)
        rows, columns, counts = np.concatenate(
            [
                np.stack([each.row, each.col, each.data])[:, chosen]
                for each, chosen in ((part, is_leak), (whole, is_whole))
            ],
            axis=1,
        ).astype(np.int64)
        order = np.lexsort((columns, -counts))
        dropped, first = np.unique(rows[order], return_index=True)
        found.append(np.stack([names[dropped], columns[order][first]]))
    documents, causes = np.concatenate(found, axis=1)
    return documents, causes
