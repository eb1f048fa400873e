"""What pretraining optimises, and which models each objective can train."""

from typing import Any

import transformers

from sublang.errors import SublangError
from sublang.pretrain.objectives.clm import CausalLanguageModel
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.pretrain.objectives.objective import Objective
from sublang.pretrain.objectives.plm import PermutationLanguageModel
from sublang.pretrain.objectives.rtd import ReplacedTokenDetection

OBJECTIVES: dict[str, type[Objective]] = {
    "mlm": MaskedLanguageModel,
    "rtd": ReplacedTokenDetection,
    "plm": PermutationLanguageModel,
    "clm": CausalLanguageModel,
}
_NEEDS = {
    "mlm": "an encoder such as BERT, RoBERTa or ModernBERT",
    "rtd": "ELECTRA, or an encoder such as BERT, RoBERTa or ModernBERT",
    "plm": "XLNet",
    "clm": "a decoder such as GPT-2",
}


def objectives_for(config: Any) -> list[str]:
    kind = type(config)
    if config.model_type == "xlnet":
        return ["plm"]
    if kind in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        if getattr(config, "is_decoder", False):  # it would classify a text by its first token alone
            return []
        tags = kind in transformers.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING and not config.is_encoder_decoder
        return ["mlm", "rtd"] if tags else ["mlm"]
    return ["clm"] if kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder else []


def check_pairing(objective: str, config: Any, name: str) -> None:
    if objective not in (possible := objectives_for(config)):
        instead = f"Set it to {' or '.join(possible)}, or choose" if possible else "Choose"
        raise SublangError(
            f"pretrain.objective: {objective} needs {_NEEDS[objective]}, and {name} is a {config.model_type} model. "
            f"{instead} another model."
        )
