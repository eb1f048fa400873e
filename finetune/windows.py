"""Covering a text of any length with sequences that fit the model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sublang.domains.vocabulary import Vocabulary

OVERLAP = 0.25  # of the room in a window


@dataclass(frozen=True)
class Window:
    ids: np.ndarray
    types: np.ndarray
    start: int  # the stretch of the text's tokens that it holds
    stop: int
    shift: int  # added to a token's index in the text, gives its position here


def cover(length: int, room: int) -> list[tuple[int, int]]:
    """Overlapping stretches of at most `room` that hold all of `length`. The last is moved back to be full."""
    stride = max(1, room - int(room * OVERLAP))
    last = max(0, length - room)
    return [(start, min(start + room, length)) for start in (*range(0, last, stride), last)]


def windows(
    vocabulary: Vocabulary, max_length: int, text: np.ndarray, lead: np.ndarray | None = None
) -> Iterator[Window]:
    """Windows over `text`. Each starts with `lead`, a question or a first text, which may take up to half of it."""
    frame, before = vocabulary.single, []
    if lead is not None:
        frame = vocabulary.pair
        room = max_length - frame.size
        before = [lead[: max(room // 2, room - len(text))]]
    offset = frame.size - len(frame.pieces[-1]) + sum(map(len, before))
    for start, stop in cover(len(text), max_length - frame.size - sum(map(len, before))):
        parts = [*before, text[start:stop]]
        yield Window(frame.ids(*parts), frame.types(*parts), start, stop, offset - start)
