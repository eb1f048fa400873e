"""Exact copies by a hash, and near ones by MinHash over runs of five words."""

from collections.abc import Sequence

import numpy as np
import rensa

from sublang.domains.curation.ngrams import ngrams

SHINGLE = 5
# Sixteen bits of each minimum are kept, so a band of four is one 64-bit number. Two documents with a Jaccard
# similarity of 0.7 share one of the 32 bands with a probability of 0.9998.
PERMUTATIONS = 128
_PAIRS_AT_ONCE = 1 << 16


def signatures(texts: Sequence[np.ndarray]) -> np.ndarray:
    """[documents, PERMUTATIONS], from each document's word hashes."""
    shingles = [ngrams(words, SHINGLE) for words in texts]
    offsets = np.cumsum([0, *map(len, shingles)]).astype(np.uint64)
    matrix = rensa.RMinHash.digest_matrix_from_flat_token_hashes(np.concatenate(shingles), offsets, PERMUTATIONS, 0)
    return np.array(matrix.to_rows(), np.uint32).astype(np.uint16)


def first_copies(hashes: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The documents of `among` (ascending) whose hash came earlier, and the first document with that hash."""
    _, first, group = np.unique(hashes[among], return_index=True, return_inverse=True)
    originals = among[first][group]
    return among[originals != among], originals[originals != among]


def near_copies(signed: np.ndarray, among: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """The documents of `among` (ascending) that are like an earlier one, and that earlier one."""
    original = np.full(len(signed), -1)
    for band in signed.view(np.uint64).T:
        values = band[among]
        order = np.argsort(values, kind="stable")
        members, values = among[order], values[order]
        follows = np.flatnonzero(values[1:] == values[:-1]) + 1
        # Each member is checked against its bucket's first and against the one before it, which keeps this linear.
        for rivals in (np.searchsorted(values, values[follows]), follows - 1):
            unsettled = original[members[follows]] < 0
            later, earlier = members[follows[unsettled]], members[rivals[unsettled]]
            for start in range(0, len(later), _PAIRS_AT_ONCE):
                copies, models = later[start : start + _PAIRS_AT_ONCE], earlier[start : start + _PAIRS_AT_ONCE]
                alike = (signed[copies] == signed[models]).mean(1) >= similarity
                original[copies[alike]] = models[alike]
    return np.flatnonzero(original >= 0), original[original >= 0]
