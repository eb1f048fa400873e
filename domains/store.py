"""Builds and opens the token store: each split's documents, tokenised once, end to end in a memory-mapped file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from sublang.domains.corpus import read_shard, shard_files
from sublang.domains.executors import Executor, group
from sublang.domains.passages import Text, locate_tokens, open_text, write_text
from sublang.domains.tokenizer.vocabulary import Vocabulary, encode_ids, load_backend
from sublang.errors import SublangError
from sublang.storage.artifacts import digest, read_json, write_json

STORE_FORMAT = 1
SPLITS = ("train", "heldout")
TASK_BYTES = 1 << 21  # of compressed shards: a full one, or several small ones


@dataclass(frozen=True)
class Split:
    tokens: np.ndarray  # [tokens], without special tokens
    offsets: np.ndarray  # [documents + 1]; document i is tokens[offsets[i]:offsets[i + 1]]
    sources: np.ndarray  # [documents]
    text_bytes: np.ndarray  # [documents], in UTF-8
    text: Text | None = None  # kept only for a teacher

    def cut(self, room: int) -> tuple[np.ndarray, np.ndarray]:
        """Cut each document into pieces of at most `room` tokens. Returns the pieces' bounds and their sources."""
        counts = -(-np.diff(self.offsets) // room)
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        bounds = np.append(np.repeat(self.offsets[:-1], counts) + within * room, self.offsets[-1])
        return bounds, np.repeat(self.sources, counts)


def build_store(
    corpus: Path, vocabulary: Vocabulary, executor: Executor, folder: Path, with_text: bool = False
) -> dict[str, Any]:
    """Tokenise the corpus into `folder`, and return the content of `store.json`."""
    shards, work = shard_files(corpus), executor.folder
    tasks = group(shards, [path.stat().st_size for path in shards], TASK_BYTES)
    executor.begin(digest([len(own) for own in tasks]))
    dtype = np.dtype("<u2" if vocabulary.size <= 1 << 16 else "<u4")
    # Workers load this file with tokenizers alone, which spares each of them importing transformers and torch.
    vocabulary.backend.save(str(work / "tokenizer.json"))
    executor.run("tokens", _TokenizeTask(work, dtype, with_text), dict(enumerate(tasks)))

    description: dict[str, Any] = {"format": STORE_FORMAT, "dtype": dtype.str, "dropped": {"no_tokens": 0}}
    for name in SPLITS:
        tables = []
        with (folder / f"{name}.bin").open("wb") as file:
            for own in tasks:
                with np.load(work / f"{own[0].name}.{name}.npz") as part:
                    file.write(part["tokens"].tobytes())
                    tables.append(part["documents"])
        table = np.concatenate(tables)
        description["dropped"]["no_tokens"] += int((table[:, 0] == 0).sum())
        if not len(table := table[table[:, 0] > 0]):
            raise SublangError(f"corpus.sources: the {name} documents give no tokens. Add documents with more text.")
        np.save(folder / f"{name}.documents.npy", table)
        description[name] = {"documents": len(table), "tokens": int(table[:, 0].sum())}
        if with_text:
            write_text((_read_text(work / f"{shards[0].name}.{name}.npz") for shards in tasks), folder, name)
    write_json(folder / "store.json", description | {"has_text": with_text})
    return description


def _read_text(path: Path) -> Text:
    with np.load(path) as part:
        return Text(part["data"], part["starts"])


@dataclass(frozen=True)
class _TokenizeTask:
    work: Path
    dtype: np.dtype
    with_text: bool

    @cached_property
    def _backend(self) -> tokenizers.Tokenizer:
        return load_backend(self.work / "tokenizer.json")

    def __call__(self, shards: list[Path]) -> None:
        documents = [each for path in shards for each in read_shard(path)]
        for name in SPLITS:
            own = [each for each in documents if each.heldout == (name == "heldout")]
            ids = [np.array(each, self.dtype) for each in encode_ids(self._backend, [each.text for each in own])]
            rows = [(len(tokens), each.source, len(each.text.encode())) for tokens, each in zip(ids, own, strict=True)]
            tokens, table = np.concatenate([np.zeros(0, self.dtype), *ids]), np.array(rows, np.int64).reshape(-1, 3)
            text = vars(locate_tokens(self._backend, [document.text for document in own])) if self.with_text else {}
            np.savez(self.work / f"{shards[0].name}.{name}.npz", tokens=tokens, documents=table, **text)


def open_split(folder: Path, name: str) -> Split:
    description = read_json(folder / "store.json", STORE_FORMAT)
    path, dtype = folder / f"{name}.bin", np.dtype(description["dtype"])
    if not path.exists() or path.stat().st_size != description[name]["tokens"] * dtype.itemsize:
        raise SublangError(f"{path}: missing or cut short. Delete {folder} and run again to rebuild it.")
    lengths, sources, text_bytes = np.load(folder / f"{name}.documents.npy").T
    text = open_text(folder, name, description[name]["tokens"]) if description.get("has_text") else None
    return Split(np.memmap(path, dtype, "r"), np.append(0, np.cumsum(lengths)), sources, text_bytes, text)
