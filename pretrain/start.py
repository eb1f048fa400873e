"""What pretraining starts from: the models of an objective, fitted to the run's vocabulary."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from sublang.config.recipe import Pretrain
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.frozen import check_freezing, freeze
from sublang.encoder.load import Head, Loaded, load_config, load_model
from sublang.errors import SublangError
from sublang.pretrain.embeddings import adopt_vocabulary
from sublang.pretrain.objectives import OBJECTIVES, check_pairing
from sublang.pretrain.objectives.distil import Distillation, MaskedDistillation
from sublang.pretrain.objectives.objective import Objective
from sublang.pretrain.objectives.rtd import ReplacedTokenDetection
from sublang.pretrain.objectives.teacher import Teacher
from sublang.storage.models import ModelFiles


@dataclass(frozen=True)
class Start:
    objective: Objective
    new: list[torch.nn.Parameter]  # weights that the checkpoint lacks, which are trained alone first
    new_rows: torch.Tensor  # [rows], true for a token that the base model lacks
    unused: frozenset[str]  # tensors of the base model that have no place here


def check_start(config: Any, base: ModelFiles, generator: ModelFiles | None, settings: Pretrain) -> None:
    """Refuse a model, generator and objective that cannot work together. No weights are read."""
    check_pairing(settings.objective, config, base.name)
    check_freezing("pretrain.frozen_layers", settings.frozen_layers, base.name, config)
    vocabulary = Vocabulary.load(base.folder)
    if lacking := OBJECTIVES[settings.objective].variant(config).lacking(vocabulary):
        raise SublangError(f"model: the tokenizer of {base.name} has no {lacking}. Use a model whose tokenizer has.")
    if generator:
        own = load_config(generator, "mlm")
        widths = {getattr(each, "embedding_size", each.hidden_size) for each in (own, config)}
        if len(widths) > 1 or Vocabulary.load(generator.folder).backend.get_vocab() != vocabulary.backend.get_vocab():
            raise SublangError(
                f"pretrain.generator: {generator.name} and {base.name} cannot share embeddings, as their vocabularies "
                "or widths differ. Give the model's own generator, or remove the key to have one derived."
            )
        generator.check_length(settings.max_length, "pretrain.max_length")


def check_teacher(teacher: ModelFiles, settings: Pretrain) -> None:
    config = load_config(teacher)
    if not Distillation.can_train(config):
        raise SublangError(
            f"pretrain.teacher: {teacher.name} is a {config.model_type} model, and no encoder. "
            "Give one such as BERT, RoBERTa or ModernBERT."
        )
    if teacher.max_length is not None and teacher.max_length < settings.max_length:
        raise SublangError(
            f"pretrain.teacher: {teacher.name} reads {teacher.max_length} tokens at most, and pretrain.max_length is "
            f"{settings.max_length}. Lower that, or give another teacher."
        )
    Vocabulary.load(teacher.folder)


def load_start(
    base: ModelFiles,
    generator: ModelFiles | None,
    vocabulary: Vocabulary,
    settings: Pretrain,
    teacher: ModelFiles | None = None,
) -> Start:
    """Load the objective's models, and fit them to `vocabulary`. New weights use torch's global generator."""
    original, kind, recompute = (
        Vocabulary.load(base.folder),
        OBJECTIVES[settings.objective].variant(load_config(base)),
        settings.activation_checkpointing,
    )

    def fitted(files: ModelFiles, head: Head, **options: Any) -> tuple[Loaded, torch.Tensor]:
        loaded = load_model(files, head, original.size, dropout=settings.dropout, **options)
        return loaded, adopt_vocabulary(loaded.model, original, vocabulary)

    if teacher:
        frozen = Teacher(teacher, vocabulary.single, settings.precision)
        loaded, new_rows = fitted(base, "mlm")
        if not _new_in(loaded) and vocabulary.mask_id is not None:
            return Start(MaskedDistillation(loaded.model, frozen, recompute), [], new_rows, loaded.unused)
        loaded, new_rows = fitted(base, "embedding")
        return Start(Distillation(loaded.model, frozen, recompute), [], new_rows, frozenset())

    if kind is not ReplacedTokenDetection:
        loaded, new_rows = fitted(base, kind.head)
        return Start(kind(loaded.model, recompute), _new_in(loaded), new_rows, loaded.unused)

    is_electra = base.config["model_type"] == "electra"
    detecting, new_rows = fitted(base, "discriminator") if is_electra else fitted(base, "token", labels=["replaced"])
    layers = None if generator else settings.generator_layers or math.ceil(detecting.model.config.num_hidden_layers / 3)
    generating, _ = fitted(generator or base, "mlm", layers=layers)
    objective = ReplacedTokenDetection(detecting.model, generating.model, settings.rtd_weight, recompute)
    # A derived generator's head has learnt to read the last layer, not an early one.
    body = set(map(id, generating.model.base_model.parameters()))
    unfitted = (
        _new_in(generating) if generator else [each for each in generating.model.parameters() if id(each) not in body]
    )
    return Start(objective, [*_new_in(detecting), *unfitted], new_rows, detecting.unused)


def freeze_lower_layers(objective: Objective, settings: Pretrain) -> None:
    model = objective.models[""]
    if isinstance(objective, Distillation) and (pooler := getattr(model, "pooler", None)):
        pooler.requires_grad_(False)  # it has no gradient, and under ZeRO it would still decay
    if settings.frozen_layers:
        freeze(model, settings.frozen_layers)


def _new_in(loaded: Loaded) -> list[torch.nn.Parameter]:
    named = list(loaded.model.named_parameters(remove_duplicate=False))
    old = {id(weight) for name, weight in named if name not in loaded.new}
    return [weight for weight in loaded.model.parameters() if id(weight) not in old]
