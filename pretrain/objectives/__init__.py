"""What pretraining optimises, and which models each objective can train."""

from typing import Any

from sublang.errors import SublangError
from sublang.pretrain.objectives.clm import CausalLanguageModel
from sublang.pretrain.objectives.denoise import Denoising
from sublang.pretrain.objectives.distil import Distillation
from sublang.pretrain.objectives.mlm import MaskedLanguageModel
from sublang.pretrain.objectives.objective import Objective
from sublang.pretrain.objectives.plm import PermutationLanguageModel
from sublang.pretrain.objectives.rtd import ReplacedTokenDetection

OBJECTIVES: dict[str, type[Objective]] = {
    "mlm": MaskedLanguageModel,
    "distil": Distillation,
    "rtd": ReplacedTokenDetection,
    "plm": PermutationLanguageModel,
    "clm": CausalLanguageModel,
    "denoise": Denoising,
}


def objectives_for(config: Any) -> list[str]:
    return [name for name, objective in OBJECTIVES.items() if objective.can_train(config)]


def check_pairing(objective: str, config: Any, name: str) -> None:
    if objective not in (possible := objectives_for(config)):
        instead = f"Set it to {' or '.join(possible)}, or choose" if possible else "Choose"
        raise SublangError(
            f"pretrain.objective: {objective} needs {OBJECTIVES[objective].needs}, and {name} is a "
            f"{config.model_type} model. {instead} another model."
        )
