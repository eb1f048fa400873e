"""From the token store to this rank's micro-batches, for training and for the held-out loss."""

import math
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from sublang.config.recipe import Corpus, Pretrain
from sublang.domains.mixing import pools
from sublang.domains.store import SPLITS, open_split
from sublang.domains.terms import Terms, given_terms, mine_terms
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.domains.tokenizer.words import Words
from sublang.errors import SublangError
from sublang.pretrain.data.masking import Masked, Masker, rate_at
from sublang.pretrain.data.sampler import HELDOUT, MASKS, Sampler, Sequences, split_batch
from sublang.pretrain.data.teacher_states import StoredStates
from sublang.pretrain.engine.world import World
from sublang.pretrain.objectives import OBJECTIVES
from sublang.pretrain.objectives.objective import MicroBatch, Objective, collate
from sublang.runtime import console

# However a run masks, held-out text is masked by token at this rate, so that runs of one objective can be compared.
HELDOUT_MASK_RATE = 0.15
_SAMPLE_PASS_TOKENS = 1024
Seed = tuple[int, int, int, int]


@dataclass(frozen=True)
class Step:
    micro_batches: list[MicroBatch]  # this rank's
    tokens: int  # over all ranks


class Feed:
    def __init__(
        self,
        store: Path,
        vocabulary: Vocabulary,
        corpus: Corpus,
        settings: Pretrain,
        seed: int,
        world: World,
        objective: Objective | None = None,
    ) -> None:
        """Without `objective`, text is corrupted as the objective's name alone says."""
        self._split, heldout = (open_split(store, name) for name in SPLITS)
        self.train, self._heldout = (
            Sequences(each, vocabulary.single, settings.max_length) for each in (self._split, heldout)
        )
        self.vocabulary, self.settings, self.world, self._seed = vocabulary, settings, world, seed
        # Held-out loss is the domain's. The general source is numbered after the others.
        self._sources = len(corpus.sources)
        own = heldout.sources < self._sources
        self.tokens_per_byte = float(np.diff(heldout.offsets)[own].sum() / max(heldout.text_bytes[own].sum(), 1))
        self._corrupt = (objective or OBJECTIVES[settings.objective]).corrupt
        self._teacher = objective.teacher if objective else None
        self.stored_states: StoredStates | None = None  # of the training text
        unit = settings.mask_unit
        words, terms = self.words if unit != "token" else None, self.terms if unit == "term" else None
        if terms is not None and not terms.all:
            console.warn("pretrain.mask_unit: no term was found, so whole words are masked. Give pretrain.terms.")
        self._masker = Masker(vocabulary, 0, settings, words, terms)
        self._heldout_masker = Masker(vocabulary, HELDOUT_MASK_RATE)
        self._streams, self.mix = [], []
        for number, pool in enumerate(pools(corpus, np.unique(self._split.sources).tolist())):
            members = np.flatnonzero(np.isin(self.train.sources, pool.sources))
            lengths, quota = self.train.lengths[members], settings.batch_tokens * pool.share
            self._streams.append((members, Sampler(lengths, quota, seed, number)))
            epochs = settings.steps * quota / int(lengths.sum())
            self.mix.append({"sources": list(pool.sources), "share": pool.share, "epochs": epochs})
        self.filler = vocabulary.single.ids(np.array([vocabulary.unknown_id] * 2))
        self.accumulation = self._passes(settings.batch_tokens)

    @cached_property
    def words(self) -> Words:
        return Words(self.vocabulary)

    @cached_property
    def terms(self) -> Terms:
        if self.settings.terms is not None:
            return given_terms(self.settings.terms, self.vocabulary)
        return mine_terms(self._split, self._sources, self.vocabulary, self.words, self.settings.mined_terms)

    def step(self, step: int) -> Step:
        settings = self.settings
        chosen = np.concatenate([members[sampler.batch(step)] for members, sampler in self._streams])
        if settings.masking == "static":
            seeds = [(MASKS, self._seed, 0, index) for index in chosen.tolist()]
        else:
            seeds = [(MASKS, self._seed, step, place) for place in range(len(chosen))]
        # The steps of a new head are numbered after the run's last, but come before its first.
        masker = self._masker.at_rate(
            rate_at(settings.mask_rate, step if step <= settings.steps else 1, settings.steps)
        )
        micro_batches = self._micro_batches(self.train, chosen, seeds, masker, self.accumulation)
        return Step(micro_batches, int(self.train.lengths[chosen].sum()))

    def ahead(self, steps: range) -> Generator[tuple[int, Step, Callable[[], object]], None, None]:
        """Yield these steps' batches, each with a function that has a thread start on the next one.

        The thread competes for the interpreter, so it should not start while a GPU is waiting for its first kernels.
        """
        device = self.world.device
        start = partial(torch.cuda.set_device, device) if device.type == "cuda" else None
        with ThreadPoolExecutor(1, "feed", start) as pool:
            coming: dict[int, Future[Step]] = {}

            def prepare(step: int) -> None:
                if step in steps and step not in coming:
                    coming[step] = pool.submit(self.step, step)

            for step in steps:
                prepare(step)
                yield step, coming.pop(step).result(), partial(prepare, step + 1)

    def heldout(self) -> list[MicroBatch]:
        """The validation batches: a fixed sample, whose masks depend only on the seed and the sequence."""
        chosen = self._sample(self.settings.heldout_tokens)
        seeds = [(HELDOUT, self._seed, 1, int(index)) for index in chosen]
        passes = self._passes(int(self._heldout.lengths[chosen].sum()))
        micro_batches = self._micro_batches(self._heldout, chosen, seeds, self._heldout_masker, passes)
        if not self.world.sum(sum(micro.targets for micro in micro_batches)):
            raise SublangError(
                "corpus.heldout: the held-out text is too short to hold a masked token. Raise it, or add documents."
            )
        return micro_batches

    def training_sample(self, tokens: int) -> Iterator[MicroBatch]:
        """Yield about this many unmasked tokens from across the training text, the same on every rank."""
        count = min(math.ceil(tokens / self.train.lengths.mean()), len(self.train))
        chosen = np.linspace(0, len(self.train) - 1, count).astype(int)
        passes = math.ceil(self.train.lengths[chosen].sum() / _SAMPLE_PASS_TOKENS)
        for part in np.array_split(chosen, min(passes, count)):
            rows = [self.train[index] for index in part]
            yield self._collate(self.train, part, [Masked(ids, np.arange(len(ids)), ids) for ids in rows])

    def heldout_text(self, tokens: int, general: bool = False) -> list[np.ndarray]:
        """Unmasked held-out sequences, the same on every rank."""
        return [self._heldout[index] for index in self._sample(tokens, general)]

    def as_heldout(self, ids: np.ndarray, number: int) -> Masked:
        return self._corrupt(self._heldout_masker, ids, np.random.default_rng((HELDOUT, self._seed, 2, number)))

    def _sample(self, tokens: int, general: bool = False) -> np.ndarray:
        members = np.flatnonzero((self._heldout.sources >= self._sources) == general)
        order = np.random.default_rng([HELDOUT, self._seed]).permutation(members)
        return order[: np.searchsorted(np.cumsum(self._heldout.lengths[order]), tokens) + 1]

    def _passes(self, tokens: int) -> int:
        most = self.settings.micro_batch_tokens or self.settings.batch_tokens
        return math.ceil(tokens / (self.world.size * most))

    def _micro_batches(
        self, sequences: Sequences, chosen: np.ndarray, seeds: list[Seed], masker: Masker, passes: int
    ) -> list[MicroBatch]:
        return [
            self._collate(
                sequences,
                chosen[places],
                [self._corrupt(masker, sequences[chosen[at]], np.random.default_rng(seeds[at])) for at in places],
            )
            for places in split_batch(sequences.lengths[chosen], self.world.rank, self.world.size, passes)
        ]

    def _collate(self, sequences: Sequences, chosen: np.ndarray, rows: list[Masked]) -> MicroBatch:
        micro = collate(rows, self.filler, self.world.device)
        if not (self._teacher and rows):
            return micro
        if self.stored_states and sequences is self.train:
            return replace(micro, teacher_states=self.stored_states.of(chosen))
        passages = [sequences.passage(index) for index in chosen]
        return replace(micro, teacher_input=self._teacher.read(passages, self.world.device))
