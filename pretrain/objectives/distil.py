"""Distillation: at every token, the encoder predicts a larger encoder's hidden state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sublang.config.recipe import Pretrain
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.batch import read_everywhere
from sublang.encoder.flops import FlopCount
from sublang.encoder.forward import Encoder
from sublang.pretrain.data.masking import Masked, Masker
from sublang.pretrain.objectives.cross_entropy import summed_cross_entropy
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.pretrain.objectives.objective import MicroBatch, Objective
from sublang.pretrain.objectives.teacher import Teacher, TeacherInput
from sublang.runtime import console

FITTED_TOKENS = 20_000  # on which the projection is first fitted
_RIDGE = 1.0
_LEAST_DEVIATION = 1e-4


class Distillation(Objective):
    """For a student with no MLM head. The loss is the mean squared error on states standardised by dimension."""

    head = "mlm"  # that of a student with random weights
    needs = MaskedLanguageModel.needs
    predicts_tokens = False
    teacher: Teacher
    mean: torch.Tensor  # [teacher's width]
    deviation: torch.Tensor

    def __init__(self, model: Any, teacher: Teacher, recompute: bool = False) -> None:
        super().__init__()
        self.encoder = Encoder(model, recompute)
        self.teacher = teacher
        self.projection = torch.nn.Linear(model.config.hidden_size, teacher.width)
        # `fit_projection` sets these at every start, so they need no place in a checkpoint.
        self.register_buffer("mean", torch.zeros(teacher.width), persistent=False)
        self.register_buffer("deviation", torch.ones(teacher.width), persistent=False)
        self._count = FlopCount(model) if self.encoder.fast else None

    @staticmethod
    def can_train(config: Any) -> bool:
        return MaskedLanguageModel.can_train(config) and not config.is_encoder_decoder

    @staticmethod
    def lacking(vocabulary: Vocabulary) -> str | None:
        return None

    @staticmethod
    def corrupt(masker: Masker, ids: np.ndarray, random: np.random.Generator) -> Masked:
        return Masked(ids, np.arange(len(ids)), ids)

    @staticmethod
    def target_share(settings: Pretrain) -> float:
        return 1.0

    @property
    def models(self) -> dict[str, Any]:
        return {"": self.encoder.model}

    def forward(self, micro: MicroBatch) -> torch.Tensor:
        loss, _ = self._error_and_hidden(micro)
        return loss

    def _error_and_hidden(self, micro: MicroBatch) -> tuple[torch.Tensor, torch.Tensor]:
        wanted = (self._teacher_states(micro) - self.mean) / self.deviation
        hidden = self.encoder.hidden(read_everywhere(micro.batch))
        error = torch.nn.functional.mse_loss(self.projection(hidden).float(), wanted, reduction="sum")
        return error * (bool(micro.tokens) / self.teacher.width), hidden

    def _teacher_states(self, micro: MicroBatch) -> torch.Tensor:
        if micro.teacher_states is not None:
            return micro.teacher_states
        return self.teacher.states(self._teacher_input(micro))

    def _teacher_input(self, micro: MicroBatch) -> TeacherInput:
        return micro.teacher_input or self.teacher.blank(read_everywhere(micro.batch))

    def counts(self, micro: MicroBatch) -> tuple[int, ...]:
        return (micro.tokens,)

    def flops(self, micro: MicroBatch) -> int:
        if not (self._count and self.teacher.flop_count and micro.tokens):
            return 0
        student = self._count.forward(micro.batch)
        projection = 2 * self.projection.in_features * self.projection.out_features * micro.tokens
        return 3 * (student + projection) + self.teacher_flops(micro)

    def teacher_flops(self, micro: MicroBatch) -> int:
        if not self.teacher.flop_count or micro.teacher_states is not None:
            return 0
        return self.teacher.flop_count.forward(self._teacher_input(micro).batch)

    @torch.no_grad()
    def fit_projection(self, sample: Sequence[MicroBatch]) -> None:
        """Standardise the states, and fit the projection by least squares: a random one would send the body noise."""
        self.eval()
        hidden = []
        states = []
        with console.progress("pretrain: fitting the student to the teacher's scale", len(sample), None) as advance:
            for micro in sample:
                hidden.append(self.encoder.hidden(read_everywhere(micro.batch)))
                states.append(self._teacher_states(micro))
                advance(1, micro.tokens)
        inputs = torch.nn.functional.pad(torch.cat(hidden).double(), (0, 1), value=1.0)
        outputs = torch.cat(states).double()
        self.mean.copy_(outputs.mean(0))
        self.deviation.copy_(outputs.std(0).clamp(min=_LEAST_DEVIATION))
        ridge = _RIDGE * torch.eye(inputs.shape[1], device=inputs.device)
        solution = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ ((outputs - self.mean) / self.deviation))
        self.projection.weight.copy_(solution[:-1].T)
        self.projection.bias.copy_(solution[-1])


class MaskedDistillation(Distillation):
    """For a student with an MLM head, which would not follow the body's changes without a loss of its own.

    The student reads masked text, and the teacher the text as it is.
    """

    predicts_tokens = True
    terms = {"state_loss": 1.0, "mlm_loss": 0.1}  # noqa: RUF012 - a Mapping in Objective
    lacking = staticmethod(Objective.lacking)
    corrupt = staticmethod(Objective.corrupt)
    target_share = staticmethod(Objective.target_share)

    def logits(self, micro: MicroBatch) -> torch.Tensor:
        return self.encoder(micro.batch)

    def forward(self, micro: MicroBatch) -> torch.Tensor:
        error, hidden = self._error_and_hidden(micro)
        logits = self.encoder(micro.batch, lambda batch: hidden[batch.read])
        return torch.stack([error, summed_cross_entropy(logits, micro.labels, self.compiled)])

    def counts(self, micro: MicroBatch) -> tuple[int, ...]:
        return micro.tokens, micro.targets
