"""From the token store to this rank's micro-batches, for training and for the held-out loss."""

import math
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sublang.domains.mixing import pools
from sublang.domains.recipe import Corpus, Pretrain
from sublang.domains.store import SPLITS, open_split
from sublang.domains.vocabulary import Vocabulary
from sublang.errors import SublangError
from sublang.pretrain.masking import Masker
from sublang.pretrain.objectives.mlm import MicroBatch, collate
from sublang.pretrain.sampler import HELDOUT, MASKS, Sampler, Sequences, deal
from sublang.pretrain.world import World

# Whatever rate a run trains with, so that the held-out losses of different runs can be compared.
HELDOUT_MASK_RATE = 0.15


@dataclass(frozen=True)
class Step:
    micro_batches: list[MicroBatch]  # this rank's
    tokens: int  # over all ranks


class Feed:
    def __init__(
        self, store: Path, vocabulary: Vocabulary, corpus: Corpus, settings: Pretrain, seed: int, world: World
    ) -> None:
        train, heldout = (open_split(store, name) for name in SPLITS)
        self.train, self._heldout = (
            Sequences(each, vocabulary.single, settings.max_length) for each in (train, heldout)
        )
        # Held-out loss is the domain's. The general source is numbered after the others.
        self._in_domain = np.flatnonzero(self._heldout.sources < len(corpus.sources))
        own = heldout.sources < len(corpus.sources)
        self.tokens_per_byte = float(np.diff(heldout.offsets)[own].sum() / max(heldout.text_bytes[own].sum(), 1))
        self._vocabulary, self._settings, self._seed, self._world = vocabulary, settings, seed, world
        self._masker = Masker(vocabulary, settings.mask_rate)
        self._streams, self.mix = [], []
        for number, pool in enumerate(pools(corpus, np.unique(train.sources).tolist())):
            members = np.flatnonzero(np.isin(self.train.sources, pool.sources))
            lengths, quota = self.train.lengths[members], settings.batch_tokens * pool.share
            self._streams.append((members, Sampler(lengths, quota, seed, number)))
            epochs = settings.steps * quota / int(lengths.sum())
            self.mix.append({"sources": list(pool.sources), "share": pool.share, "epochs": epochs})
        self._filler = vocabulary.single.ids(np.array([vocabulary.mask_id]))
        self.accumulation = self._passes(settings.batch_tokens)

    def step(self, step: int) -> Step:
        chosen = np.concatenate([members[sampler.batch(step)] for members, sampler in self._streams])
        seeds = [(MASKS, self._seed, step, place) for place in range(len(chosen))]
        micro_batches = self._deal(self.train, chosen, seeds, self._masker, self.accumulation)
        return Step(micro_batches, int(self.train.lengths[chosen].sum()))

    def ahead(self, steps: range) -> Generator[tuple[int, Step], None, None]:
        """Each step is put together and sent to the device by another thread, while the one before it trains."""
        device = self._world.device
        start = partial(torch.cuda.set_device, device) if device.type == "cuda" else None
        with ThreadPoolExecutor(1, "feed", start) as pool:
            coming = [pool.submit(self.step, step) for step in steps[:1]]
            for step in steps:
                if step + 1 in steps:
                    coming.append(pool.submit(self.step, step + 1))
                yield step, coming.pop(0).result()

    def heldout(self) -> list[MicroBatch]:
        """A fixed sample of held-out sequences, each with a mask that depends on the seed and its number alone."""
        order = np.random.default_rng([HELDOUT, self._seed]).permutation(self._in_domain)
        chosen = order[: np.searchsorted(np.cumsum(self._heldout.lengths[order]), self._settings.heldout_tokens) + 1]
        seeds = [(HELDOUT, self._seed, 1, int(index)) for index in chosen]
        passes = self._passes(int(self._heldout.lengths[chosen].sum()))
        micro_batches = self._deal(self._heldout, chosen, seeds, Masker(self._vocabulary, HELDOUT_MASK_RATE), passes)
        if not self._world.sum(sum(micro.targets for micro in micro_batches)):
            raise SublangError(
                "corpus.heldout: the held-out text is too short to hold a masked token. Raise it, or add documents."
            )
        return micro_batches

    def _passes(self, tokens: int) -> int:
        most = self._settings.micro_batch_tokens or self._settings.batch_tokens
        return math.ceil(tokens / (self._world.size * most))

    def _deal(
        self,
        sequences: Sequences,
        chosen: np.ndarray,
        seeds: list[tuple[int, int, int, int]],
        masker: Masker,
        passes: int,
    ) -> list[MicroBatch]:
        return [
            collate(
                [masker(sequences[chosen[place]], np.random.default_rng(seeds[place])) for place in places],
                self._filler,
                self._world.device,
            )
            for places in deal(sequences.lengths[chosen], self._world.rank, self._world.size, passes)
        ]
