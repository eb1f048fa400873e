"""The text beside a token store, from which a teacher with another tokenizer reads any run of tokens as it was written.

`SPLIT.text` holds the documents end to end in UTF-8, and `SPLIT.starts` the byte at which each token begins there.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tokenizers

from sublang.errors import SublangError

_OFFSET = np.dtype("<i8")


@dataclass(frozen=True)
class Passage:
    text: str
    starts: np.ndarray  # [tokens], the character at which each begins


@dataclass(frozen=True)
class Text:
    data: np.ndarray  # [bytes]
    starts: np.ndarray  # [tokens + 1], the last being the number of bytes

    def passage(self, first: int, stop: int) -> Passage:
        """The text of the tokens from `first` up to `stop`."""
        bounds = self.starts[first : stop + 1]
        data = self.data[bounds[0] : bounds[-1]]
        starts = np.searchsorted(_character_starts(data), bounds[:-1] - bounds[0])
        return Passage(data.tobytes().decode().rstrip(), starts)


def _character_starts(data: np.ndarray) -> np.ndarray:
    return np.flatnonzero(data & 0b1100_0000 != 0b1000_0000)


def locate_tokens(backend: tokenizers.Tokenizer, documents: Sequence[str]) -> Text:
    parts = []
    starts = []
    size = 0
    for document in documents:
        data = np.frombuffer(document.encode(), np.uint8)
        characters = [start for start, _ in backend.encode(document, add_special_tokens=False).offsets]
        # A token that is only a trimmed space may begin after the last character.
        starts.append(size + np.append(_character_starts(data), len(data))[characters])
        parts.append(data)
        size += len(data)
    return Text(np.concatenate([np.zeros(0, np.uint8), *parts]), np.concatenate([*starts, [size]]))


def write_text(parts: Iterable[Text], folder: Path, split: str) -> None:
    with (folder / f"{split}.text").open("wb") as data, (folder / f"{split}.starts").open("wb") as starts:
        for part in parts:
            starts.write((part.starts[:-1] + data.tell()).astype(_OFFSET).tobytes())
            data.write(part.data.tobytes())
        starts.write(np.array([data.tell()], _OFFSET).tobytes())


def open_text(folder: Path, split: str, tokens: int) -> Text:
    data = folder / f"{split}.text"
    starts = folder / f"{split}.starts"
    if starts.is_file() and data.is_file() and starts.stat().st_size == (tokens + 1) * _OFFSET.itemsize:
        offsets = np.memmap(starts, _OFFSET, "r")
        if data.stat().st_size == offsets[-1]:
            return Text(np.memmap(data, np.uint8, "r"), offsets)
    raise SublangError(f"{data}: missing or cut short. Delete {folder} and run again to rebuild it.")
