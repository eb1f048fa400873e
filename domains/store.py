"""The token store: each split's documents, tokenised once, end to end in a memory-mapped file."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sublang import console
from sublang.artifacts import read_json, write_json
from sublang.domains.sources import Document
from sublang.domains.vocabulary import Vocabulary
from sublang.errors import SublangError

STORE_FORMAT = 1
SPLITS = ("train", "heldout")
_BATCH_CHARACTERS = 1 << 21


@dataclass(frozen=True)
class Split:
    tokens: np.ndarray  # [tokens], without special tokens
    offsets: np.ndarray  # [documents + 1]; document i is tokens[offsets[i]:offsets[i + 1]]

    def cut(self, room: int) -> np.ndarray:
        """Bounds, like `offsets`, of pieces of at most `room` tokens that cover each document and join no two."""
        counts = -(-np.diff(self.offsets) // room)
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return np.append(np.repeat(self.offsets[:-1], counts) + within * room, self.offsets[-1])


def build_store(
    documents: Iterable[tuple[Document, bool]], total: int, vocabulary: Vocabulary, folder: Path
) -> dict[str, Any]:
    """Tokenise (document, is held out) pairs into `folder`, and return what `store.json` says of them."""
    dtype = np.dtype("<u2" if vocabulary.size <= 1 << 16 else "<u4")
    offsets = [array("q", [0]) for _ in SPLITS]
    tokenless = 0
    with (
        (folder / "train.bin").open("wb") as train,
        (folder / "heldout.bin").open("wb") as heldout,
        console.progress("tokens", total, "documents") as advance,
    ):
        for batch in _batches(documents):
            texts = [document.text for document, _ in batch]
            encodings = vocabulary.backend.encode_batch_fast(texts, add_special_tokens=False)
            for (_, held), encoding in zip(batch, encodings, strict=True):
                if len(encoding):
                    (heldout if held else train).write(np.array(encoding.ids, dtype).tobytes())
                    offsets[held].append(offsets[held][-1] + len(encoding))
                else:
                    tokenless += 1
            advance(len(batch), sum(map(len, encodings)))
    description: dict[str, Any] = {"format": STORE_FORMAT, "dtype": dtype.str, "dropped": {"no_tokens": tokenless}}
    for name, bounds in zip(SPLITS, offsets, strict=True):
        if not bounds[-1]:
            raise SublangError(f"corpus.sources: the {name} documents give no tokens. Add documents with more text.")
        np.save(folder / f"{name}.offsets.npy", np.asarray(bounds))
        description[name] = {"documents": len(bounds) - 1, "tokens": bounds[-1]}
    write_json(folder / "store.json", description)
    return description


def open_split(folder: Path, name: str) -> Split:
    description = read_json(folder / "store.json", STORE_FORMAT)
    path, dtype = folder / f"{name}.bin", np.dtype(description["dtype"])
    if not path.exists() or path.stat().st_size != description[name]["tokens"] * dtype.itemsize:
        raise SublangError(f"{path}: missing or cut short. Delete {folder} and run again to rebuild it.")
    return Split(np.memmap(path, dtype, "r"), np.load(folder / f"{name}.offsets.npy"))


def _batches(documents: Iterable[tuple[Document, bool]]) -> Iterator[list[tuple[Document, bool]]]:
    batch, size = [], 0
    for item in documents:
        batch.append(item)
        size += len(item[0].text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
