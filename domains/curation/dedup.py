"""Finds exact duplicates by a hash, and near duplicates by MinHash over word 5-grams."""

from collections.abc import Sequence

import numpy as np
import rensa

from sublang.domains.curation.ngrams import ngrams

SHINGLE = 5
# Sixteen bits of each minimum are kept, so a band of four is one 64-bit number. Two documents with a Jaccard
# similarity of 0.7 share one of the 32 bands with a probability of 0.9998.
PERMUTATIONS = 128
_PAIRS_AT_ONCE = 1 << 16


def signatures(texts: Sequence[np.ndarray], shingle: int = SHINGLE) -> np.ndarray:
    """Compute MinHash signatures, [documents, PERMUTATIONS], from each document's word hashes."""
    shingles = [ngrams(words, shingle) for words in texts]
    offsets = np.cumsum([0, *map(len, shingles)]).astype(np.uint64)
    matrix = rensa.RMinHash.digest_matrix_from_flat_token_hashes(np.concatenate(shingles), offsets, PERMUTATIONS, 0)
    return np.array(matrix.to_rows(), np.uint32).astype(np.uint16)


def exact_duplicates(hashes: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the documents of `among` (ascending) that repeat an earlier hash, and the first with that hash."""
    _, first, group = np.unique(hashes[among], return_index=True, return_inverse=True)
    originals = among[first][group]
    return among[originals != among], originals[originals != among]


def near_duplicates(minhashes: np.ndarray, among: np.ndarray, similarity: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the documents of `among` (ascending) that are similar to an earlier one, and that earlier one."""
    original = np.full(len(minhashes), -1)
    for band in minhashes.view(np.uint64).T:
        values = band[among]
        order = np.argsort(values, kind="stable")
        members, values = among[order], values[order]
        follows = np.flatnonzero(values[1:] == values[:-1]) + 1
        # Each member is checked against its bucket's first and against the one before it, which keeps this linear.
        for candidates in (np.searchsorted(values, values[follows]), follows - 1):
            unsettled = original[members[follows]] < 0
            later, earlier = members[follows[unsettled]], members[candidates[unsettled]]
            for start in range(0, len(later), _PAIRS_AT_ONCE):
                copies, originals = later[start : start + _PAIRS_AT_ONCE], earlier[start : start + _PAIRS_AT_ONCE]
                alike = (minhashes[copies] == minhashes[originals]).mean(1) >= similarity
                original[copies[alike]] = originals[alike]
    return np.flatnonzero(original >= 0), original[original >= 0]
