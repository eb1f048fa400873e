"""What an objective provides to the engine, the feed and the diagnostics."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from sublang.config.recipe import Pretrain
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.batch import Batch, Row, on_device, pack
from sublang.encoder.compiling import CompiledCalls
from sublang.encoder.load import Head
from sublang.pretrain.data.masking import Masked, Masker
from sublang.pretrain.objectives.cross_entropy import IGNORED, summed_cross_entropy
from sublang.pretrain.objectives.teacher import Teacher, TeacherInput


@dataclass(frozen=True)
class MicroBatch:
    batch: Batch  # read at the targets
    labels: torch.Tensor  # [reads]
    targets: int
    tokens: int  # without filler
    draws: np.ndarray  # [reads]
    teacher_input: TeacherInput | None = None
    teacher_states: torch.Tensor | None = None  # [tokens, width], in its place if they were stored


def collate(sequences: Sequence[Masked], filler: np.ndarray, device: torch.device) -> MicroBatch:
    targets, tokens = sum(len(each.targets) for each in sequences), sum(len(each.ids) for each in sequences)
    if not targets:
        # Every rank must run every module in every pass: ZeRO gathers weights and reduces gradients collectively.
        ignored = Masked(sequences[0].ids if sequences else filler, np.array([0]), np.array([IGNORED]))
        sequences = [ignored, *sequences[1:]]
    batch = pack([Row(each.ids, each.targets) for each in sequences], device)
    draws = np.concatenate([np.zeros(len(each.targets)) if each.draws is None else each.draws for each in sequences])
    return MicroBatch(
        batch, on_device(np.concatenate([each.labels for each in sequences]), device), targets, tokens, draws
    )


class Objective(torch.nn.Module, ABC):
    """A pretraining loss: a weighted sum of terms. It returns sums, which the engine divides by global counts."""

    head: ClassVar[Head]  # of the model that predicts tokens
    needs: ClassVar[str]  # the models that it can train, as an error message names them
    predicts_tokens: ClassVar[bool] = True  # the diagnostics need that
    teacher: Teacher | None = None  # the feed has it read each micro-batch's text
    terms: Mapping[str, float] = {"loss": 1.0}  # with their weights
    compiled: CompiledCalls | None = None  # the engine sets it if the layers are compiled

    def __init__(self, *_: Any) -> None:
        """A subclass takes a transformers model, and whether to use activation checkpointing."""
        super().__init__()

    @staticmethod
    @abstractmethod
    def can_train(config: Any) -> bool:
        """Whether it suits a model with this transformers config."""

    @classmethod
    def variant(cls, config: Any) -> "type[Objective]":
        """The class to use for a model with this config, if that depends on its family."""
        return cls

    @staticmethod
    def lacking(vocabulary: Vocabulary) -> str | None:
        """The special tokens that it needs and this vocabulary lacks, as an error message names them."""
        return "mask token" if vocabulary.mask_id is None else None

    @staticmethod
    def target_share(settings: Pretrain) -> float:
        """The most targets that it has for each token of text, by which memory is estimated."""
        return float(np.max(settings.mask_rate))

    @staticmethod
    def corrupt(masker: Masker, ids: np.ndarray, random: np.random.Generator) -> Masked:
        """Turn one sequence into the model's input and its targets."""
        return masker(ids, random)

    @property
    @abstractmethod
    def models(self) -> dict[str, Any]:
        """The stock models, by their folders within model/. The last is the one that predicts tokens."""

    def logits(self, micro: MicroBatch) -> torch.Tensor:
        """The predictions at the targets, [targets, vocabulary]. An objective that `predicts_tokens` has them."""
        raise NotImplementedError

    @abstractmethod
    def flops(self, micro: MicroBatch) -> int:
        """The FLOPs of a forward and a backward pass over `micro`, or 0 if they are not known."""

    def forward(self, micro: MicroBatch) -> torch.Tensor:
        """The loss summed over the targets: a scalar for one term, otherwise [terms]."""
        return summed_cross_entropy(self.logits(micro), micro.labels, self.compiled)

    def counts(self, micro: MicroBatch) -> tuple[int, ...]:
        """How many positions each term is summed over."""
        return (micro.targets,)
