"""Replaced-token detection: a small generator fills the masks, and the encoder says which tokens are not the text's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import binary_cross_entropy_with_logits

from sublang.encoder.batch import Batch, on_device, read_everywhere
from sublang.encoder.flops import FlopCount
from sublang.encoder.forward import Encoder
from sublang.pretrain.objectives.cross_entropy import IGNORED, chunks, summed_cross_entropy
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.pretrain.objectives.objective import MicroBatch, Objective

_STEPS = 1 << 24  # a random number goes to the device as an integer below this, which fp32 holds exactly


@dataclass(frozen=True)
class Replaced:
    batch: Batch  # read everywhere
    replaced: torch.Tensor  # [tokens]


class ReplacedTokenDetection(Objective):
    head = "mlm"
    needs = "ELECTRA, or an encoder such as BERT, RoBERTa or ModernBERT"

    def __init__(self, discriminator: Any, generator: Any, weight: float = 50.0, recompute: bool = False) -> None:
        """Tie each embedding table that the two models have in the same shape."""
        super().__init__()
        _share_embeddings(discriminator, generator)
        self.discriminator, self.generator = Encoder(discriminator, recompute), Encoder(generator, recompute)
        self.terms = {"generator_loss": 1.0, "discriminator_loss": weight}
        fast = self.discriminator.fast and self.generator.fast
        self._counts = (FlopCount(discriminator), FlopCount(generator)) if fast else None

    @staticmethod
    def can_train(config: Any) -> bool:
        tags = type(config) in transformers.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING and not config.is_encoder_decoder
        return tags and MaskedLanguageModel.can_train(config)

    @property
    def models(self) -> dict[str, Any]:
        return {"": self.discriminator.model, "generator": self.generator.model}

    def logits(self, micro: MicroBatch) -> torch.Tensor:
        return self.generator(micro.batch)

    def forward(self, micro: MicroBatch) -> torch.Tensor:
        logits = self.logits(micro)
        sampled = replace_targets(micro, logits.detach())
        detections = self.discriminator(sampled.batch).flatten().float()
        detection = binary_cross_entropy_with_logits(detections, sampled.replaced.float(), reduction="sum")
        generation = summed_cross_entropy(logits, micro.labels, self.compiled)
        return torch.stack([generation, detection * bool(micro.tokens)])

    def counts(self, micro: MicroBatch) -> tuple[int, ...]:
        return micro.targets, micro.tokens

    def flops(self, micro: MicroBatch) -> int:
        if not (self._counts and micro.tokens):
            return 0
        discriminator, generator = self._counts
        return 3 * (discriminator.forward(read_everywhere(micro.batch)) + generator.forward(micro.batch))


def replace_targets(micro: MicroBatch, logits: torch.Tensor) -> Replaced:
    """Put a sample from the generator at each target. One that is the text's own token counts as original.

    The random numbers came with the masks, so a sample does not depend on the rank or the micro-batch.
    """
    batch, samples = micro.batch, []
    draws = (on_device(np.floor(micro.draws * _STEPS), logits.device) + 1) / _STEPS
    for part, own in chunks(logits, draws):
        running = part.softmax(-1, torch.float32).cumsum_(-1)
        samples.append(torch.searchsorted(running, own[:, None] * running[:, -1:]).flatten())
    counted, drawn = micro.labels != IGNORED, torch.cat(samples).clamp_(max=logits.shape[1] - 1)
    ids = batch.ids.index_put((batch.read,), torch.where(counted, drawn, batch.ids[batch.read]))
    replaced = torch.zeros_like(ids, dtype=torch.bool).index_put_((batch.read,), counted & (drawn != micro.labels))
    return Replaced(replace(read_everywhere(batch), ids=ids), replaced)


def _share_embeddings(discriminator: Any, generator: Any) -> None:
    theirs = dict(generator.base_model.embeddings.named_parameters())
    shared = {
        id(theirs[name]): table
        for name, table in discriminator.base_model.embeddings.named_parameters()
        if table.ndim == 2 and name in theirs and theirs[name].shape == table.shape
    }
    for module in generator.modules():  # its output layer too, where that is tied
        for name, weight in list(module.named_parameters(recurse=False)):
            if id(weight) in shared:
                setattr(module, name, shared[id(weight)])
