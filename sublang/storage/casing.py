"""Checks that a tokenizer's lowercasing suits its vocabulary."""

from typing import TYPE_CHECKING

from sublang.errors import SublangError
from sublang.runtime import console
from sublang.storage.artifacts import STAMP
from sublang.storage.models import ModelFiles, has_capitals

if TYPE_CHECKING:
    from tokenizers import Tokenizer

BY_KEY = "Set tokenizer.lowercase to false, or to true if that is meant."
BY_FILE = 'To keep case, put "do_lower_case": false in the tokenizer_config.json of a local copy.'


def is_cased(tokenizer: "Tokenizer") -> bool:
    return has_capitals(tokenizer.get_vocab())


def lowercases(tokenizer: "Tokenizer") -> bool:
    return tokenizer.normalizer is not None and tokenizer.normalizer.normalize_str("A").strip() == "a"


def check_case(tokenizer: "Tokenizer", model: ModelFiles, remedy: str = BY_KEY) -> None:
    """Warn if a model's vocabulary and its lowercasing disagree. One that a run made is used as it was trained."""
    if model.lowercase not in (None, lowercases(tokenizer)):
        raise SublangError(f"tokenizer.lowercase: the tokenizer of {model.name} has no such setting. Remove the key.")
    if (
        model.lowercase is None
        and lowercases(tokenizer)
        and not (model.folder / STAMP).exists()
        and is_cased(tokenizer)
    ):
        console.warn(
            f"{model.name} has a cased vocabulary but lowercases its input, so AIDS and aids are one word. {remedy}"
        )
    if model.lowercase is False and not is_cased(tokenizer):
        console.warn(
            f"{model.name} has an uncased vocabulary, so with tokenizer.lowercase=false a word with a capital is "
            "unknown to it. Remove the key, unless that is meant."
        )
