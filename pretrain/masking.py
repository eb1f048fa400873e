"""Choosing targets and hiding them."""

from dataclasses import dataclass

import numpy as np

from sublang.domains.vocabulary import Vocabulary
from sublang.errors import SublangError

MASKED_SHARE, RANDOM_SHARE = 0.8, 0.1  # the other targets stay as they are


@dataclass(frozen=True)
class Masked:
    ids: np.ndarray  # what the model sees
    targets: np.ndarray  # positions
    labels: np.ndarray  # the original ids there


class Masker:
    def __init__(self, vocabulary: Vocabulary, rate: float) -> None:
        if vocabulary.mask_id is None:
            raise SublangError("model: its tokenizer has no mask token. Use an encoder that was trained with one.")
        self._special, self._mask_id, self._rate = vocabulary.special, vocabulary.mask_id, rate
        self._ordinary = np.flatnonzero(~vocabulary.special)

    def __call__(self, ids: np.ndarray, random: np.random.Generator) -> Masked:
        targets = np.flatnonzero((random.random(len(ids)) < self._rate) & ~self._special[ids])
        fate = random.random(len(targets))
        replacements = self._ordinary[random.integers(len(self._ordinary), size=len(targets))]
        corrupted = ids.copy()
        corrupted[targets] = np.where(
            fate < MASKED_SHARE, self._mask_id, np.where(fate < MASKED_SHARE + RANDOM_SHARE, replacements, ids[targets])
        )
        return Masked(corrupted, targets, ids[targets])
