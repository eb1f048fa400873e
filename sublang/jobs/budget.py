"""What `sublang init` pretrains with, and for how long. docs/measurements/pretraining.md has the evidence."""

from dataclasses import dataclass
from typing import Literal

from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.storage.models import find_model

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEACHER = "google-bert/bert-base-uncased"
PAYING_MLM_TOKENS = 20_000_000  # no study shows a dependable gain from much less
_TEACHER_SIZE = 12 * 768**2  # its layers times the square of its width
_TEACHER_TOKENS = {"the": 1996, "of": 1997, "and": 1998}  # by which its vocabulary is recognised
_FEWEST_STEPS = 20
_MOST_TASK_SHARE = 0.25


@dataclass(frozen=True)
class Budget:
    objective: Literal["distil", "mlm"]
    steps: int
    batch_tokens: int
    most_passes: int  # over any one text

    @property
    def tokens(self) -> int:
        return self.steps * self.batch_tokens

    def task_weight(self, task_tokens: float) -> float:
        """The weight of the task's own text beside the corpus's 1: a quarter of the tokens, if there is enough."""
        share = min(_MOST_TASK_SHARE, self.most_passes * task_tokens / self.tokens)
        return float(f"{share / (1 - share):.2g}")


def budget_for(model: str, text_tokens: int, has_labels: bool) -> Budget:
    """Distil a small encoder. Give any other MLM, but only where that can pay."""
    if can_learn_from_teacher(model):
        return _within(Budget("distil", steps=500, batch_tokens=1024, most_passes=4), text_tokens)
    from sublang.encoder.device import uses_gpu

    budget = _within(Budget("mlm", steps=6000, batch_tokens=16_384, most_passes=100), text_tokens)
    pays = budget.tokens >= PAYING_MLM_TOKENS and uses_gpu()
    # With no labels, pretraining is all that the recipe is for.
    return budget if pays or not has_labels else Budget("mlm", 0, budget.batch_tokens, budget.most_passes)


def can_learn_from_teacher(model: str) -> bool:
    """Whether it is a general English encoder of at most half the teacher's size.

    One with another vocabulary may know another language or a field, and would unlearn that.
    """
    if model == DEFAULT_MODEL:
        return True
    from sublang.encoder.load import load_config
    from sublang.pretrain.objectives.distil import Distillation

    files = find_model(model, weights=False)
    config = load_config(files)
    is_small = Distillation.can_train(config) and config.num_hidden_layers * files.width**2 <= _TEACHER_SIZE / 2
    return is_small and Vocabulary.load(files.folder).backend.get_vocab().items() >= _TEACHER_TOKENS.items()


def _within(most: Budget, text_tokens: int) -> Budget:
    steps = max(round(most.most_passes * text_tokens / most.batch_tokens), _FEWEST_STEPS)
    return Budget(most.objective, min(steps, most.steps), most.batch_tokens, most.most_passes)
