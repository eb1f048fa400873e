"""Which sequences a step trains on, and which rank and micro-batch takes each.

The epochs, each shuffled by (seed, epoch), form one endless stream of tokens. Step s takes the sequences that start in
its stretch of `batch_tokens`. So a step's batch follows from its number alone, whatever the number of ranks.
Sources that are mixed by weight each have such a stream, and a stretch of it in every step.
"""

import numpy as np

from sublang.domains.passages import Passage
from sublang.domains.store import Split
from sublang.domains.tokenizer.vocabulary import Frame

# Each random stream's seed begins with one of these, which keeps the streams independent.
ORDER, MASKS, HELDOUT, DROPOUT = range(4)


class Sequences:
    """A split's documents, cut to fit the model and framed with its special tokens."""

    def __init__(self, split: Split, frame: Frame, max_length: int) -> None:
        self._tokens, self._frame = split.tokens, frame
        self._text = split.text
        self._bounds, self.sources = split.cut(max_length - frame.size)
        self.lengths: np.ndarray = np.diff(self._bounds) + frame.size

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> np.ndarray:
        return self._frame.ids(self._tokens[self._bounds[index] : self._bounds[index + 1]])

    def passage(self, index: int) -> Passage:
        assert self._text
        return self._text.passage(self._bounds[index], self._bounds[index + 1])


class Sampler:
    """Samples one pool of sources. `batch_tokens` is the pool's share of a step, and may be a fraction."""

    def __init__(self, lengths: np.ndarray, batch_tokens: float, seed: int, pool: int = 0) -> None:
        self._lengths, self._batch_tokens, self._seed = lengths, batch_tokens, (ORDER, seed, pool)
        self._epoch_tokens = int(lengths.sum())
        self._shuffled: tuple[int, np.ndarray, np.ndarray] | None = None

    def batch(self, step: int) -> np.ndarray:
        """The sequence numbers of `step`, counted from 1."""
        start, stop = round((step - 1) * self._batch_tokens), round(step * self._batch_tokens)
        parts = []
        for epoch in range(start // self._epoch_tokens, stop // self._epoch_tokens + 1):
            order, starts = self._epoch(epoch)
            first, last = np.searchsorted(starts, np.array([start, stop]) - epoch * self._epoch_tokens)
            parts.append(order[first:last])
        return np.concatenate(parts)

    def _epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        if self._shuffled is None or self._shuffled[0] != epoch:
            order = np.random.default_rng([*self._seed, epoch]).permutation(len(self._lengths))
            self._shuffled = epoch, order, np.cumsum(self._lengths[order]) - self._lengths[order]
        return self._shuffled[1:]


def split_batch(lengths: np.ndarray, rank: int, ranks: int, passes: int) -> list[np.ndarray]:
    """Pick this rank's `passes` micro-batches, as indices. They hold about equally many tokens, or none."""
    order = np.argsort(-lengths, kind="stable")  # similar lengths in a micro-batch need less padding
    middles = np.cumsum(lengths[order]) - lengths[order] / 2
    slots = (middles * ranks * passes / max(lengths.sum(), 1)).astype(int)
    return [order[slots == turn * ranks + rank] for turn in range(passes)]
