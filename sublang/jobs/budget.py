"""What `sublang init` pretrains with, and for how long. docs/measurements/pretraining.md has the evidence."""

from dataclasses import dataclass, replace
from typing import Literal

from tokenizers.models import WordPiece

from sublang.domains.tokenizer.vocabulary import load_backend
from sublang.storage.models import ModelFiles, find_model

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
    budget = _within(Budget("mlm", steps=6000, batch_tokens=16_384, most_passes=100), text_tokens)
    # With no labels, pretraining is all that the recipe is for.
    if not has_labels or (budget.tokens >= PAYING_MLM_TOKENS and _has_gpu()):
        return budget
    return replace(budget, steps=0)


def _has_gpu() -> bool:
    from sublang.encoder.device import uses_gpu

    return uses_gpu()


def can_learn_from_teacher(model: str) -> bool:
    """Whether it is a general English encoder of at most half the teacher's size.

    One with another vocabulary may know another language or a field, and would unlearn that.
    """
    if model == DEFAULT_MODEL:
        return True
    files = find_model(model, weights=False)
    is_small = files.layers * files.width**2 <= _TEACHER_SIZE / 2
    return is_small and not files.config.get("is_decoder") and _vocabulary(files).items() >= _TEACHER_TOKENS.items()


def _vocabulary(files: ModelFiles) -> dict[str, int]:
    """Read without transformers, which would import torch into a program that calls `init`."""
    if (files.folder / "vocab.txt").is_file():
        return WordPiece.read_file(str(files.folder / "vocab.txt"))
    return load_backend(path).get_vocab() if (path := files.folder / "tokenizer.json").is_file() else {}


def _within(most: Budget, text_tokens: int) -> Budget:
    steps = max(round(most.most_passes * text_tokens / most.batch_tokens), _FEWEST_STEPS)
    return replace(most, steps=min(steps, most.steps))
