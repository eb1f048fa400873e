"""Finds examples whose texts are the same or nearly so. A model that trains on one has seen the other."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sublang.domains.curation.dedup import signatures
from sublang.domains.curation.ngrams import WordHashes
from sublang.eval.data.examples import Example
from sublang.storage.artifacts import digest

SIMILARITY = 0.7  # the share of word pairs that near-duplicates have in common
_NAMED_BY_PLACE = re.compile(r"(.* )?(line|article) \d+")


def stable_name(example: Example) -> str:
    """Names an example's document by something that stays when rows are added: its own name, or else its text."""
    if example.group and not _NAMED_BY_PLACE.fullmatch(example.group):
        return example.group
    return f"text {digest(_plain(_text_of(example)))}"


def with_twins_grouped(examples: Sequence[Any]) -> list[Any]:
    """Gives documents that are twins one group, which is named after the first of them."""
    documents: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        documents[example.document].append(example)
    texts = [" ".join(dict.fromkeys(text for row in rows for text in row.texts)) for rows in documents.values()]
    firsts = first_twins(texts)
    sizes = np.bincount(firsts)
    openers = [rows[0] for rows in documents.values()]
    groups = {
        name: stable_name(openers[first]) for name, first in zip(documents, firsts, strict=True) if sizes[first] > 1
    }
    return [replace(each, group=groups[each.document]) if each.document in groups else each for each in examples]


def without_twins_of(seen: Sequence[Example], scored: Sequence[Any]) -> list[Any]:
    """Leaves out the rows that repeat a seen one. Documents that only share a row cannot all be kept on one side."""
    firsts = first_twins([_text_of(example) for example in (*seen, *scored)])[len(seen) :]
    return [example for example, first in zip(scored, firsts, strict=True) if first >= len(seen)]


def first_twins(texts: Sequence[str]) -> np.ndarray:
    """Returns, for each text, the index of the first one that it is linked to by a chain of twins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    places: dict[str, int] = {}
    exact = np.array([places.setdefault(_plain(text), at) for at, text in enumerate(texts)], np.int64)
    hasher = WordHashes()
    words = {at: own for at in places.values() if len(own := hasher.of(texts[at]))}
    if len(words) < 2:
        return exact
    near = np.array(list(words))[_similar_pairs(signatures(list(words.values()), shingle=2))]
    links = np.concatenate([near, [exact, np.arange(len(texts))]], axis=1)
    _, families = connected_components(coo_array((np.ones(links.shape[1]), links), (len(texts),) * 2), directed=False)
    # Texts that are filled into one long form all link up. Their few own words are then what tells them apart.
    if np.bincount(families[list(places.values())]).max() > len(places) / 2:
        return exact
    return np.unique(families, return_index=True)[1][families]


def _similar_pairs(minhashes: np.ndarray) -> np.ndarray:
    """Returns [2, pairs]. In each band, a text is compared with its bucket's first and with the one before it."""
    pairs = []
    for band in minhashes.view(np.uint64).T:
        order = np.argsort(band, kind="stable")
        values = band[order]
        follows = np.flatnonzero(values[1:] == values[:-1]) + 1
        for earlier in (np.searchsorted(values, values[follows]), follows - 1):
            candidates = np.stack([order[earlier], order[follows]])
            alike = (minhashes[candidates[0]] == minhashes[candidates[1]]).mean(1) >= SIMILARITY
            pairs.append(candidates[:, alike])
    return np.concatenate(pairs, axis=1)


def _text_of(example: Example) -> str:
    return " ".join(example.texts)


def _plain(text: str) -> str:
    """A text without case, spacing and punctuation, unless it has nothing else."""
    return re.sub(r"[\W_]", "", text).casefold() or text.strip()
