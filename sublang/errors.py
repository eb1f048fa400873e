"""The error that a user can put right."""

import difflib
from collections.abc import Iterable


class SublangError(Exception):
    """A mistake in a recipe, a file or a command. The message names the place and the remedy."""


class BrokenRecord(SublangError):
    """A fault that ends with its record, so that a corpus can count it and read on."""


class NewerFormat(SublangError):
    """A file that a later release wrote, and that is therefore not damaged."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to `word`, or all of them when none is near."""
    by_folded = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(word.lower(), by_folded, n=1):
        return f'Did you mean "{by_folded[near[0]]}"?'
    return f"Choose from: {', '.join(sorted(by_folded.values()))}."


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
