"""The corpus folder: the kept documents, the count of what was dropped, and the held-out split."""

import gzip
import json
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from sublang import console
from sublang.artifacts import read_json, write_json
from sublang.domains.recipe import Corpus
from sublang.domains.sources import Document, read_source
from sublang.errors import SublangError

CORPUS_FORMAT = 1
SHARD_BYTES = 1 << 28


def split_hash(text: str) -> int:
    """Documents are held out by a hash of their text, so that copies fall on the same side in any order."""
    return xxhash.xxh3_64_intdigest(text.encode()) >> 11  # 53 bits, which any JSON reader keeps exactly


def build_corpus(settings: Corpus, folder: Path) -> dict[str, Any]:
    """Write `documents/` and `stats.json` into `folder`, and return the statistics."""
    dropped: Counter[str] = Counter()
    hashes = array("q")

    def kept() -> Iterator[Document]:
        with console.progress("corpus", None, "documents") as advance:
            for document in chain.from_iterable(map(read_source, settings.sources)):
                advance()
                if document.text.strip():
                    hashes.append(split_hash(document.text))
                    yield document
                else:
                    dropped["empty"] += 1

    _write_shards(kept(), folder / "documents")
    distinct = np.unique(hashes)
    if len(distinct) < 2:
        raise SublangError(
            f"corpus.sources: {len(distinct)} distinct documents have text, and holding one out takes two. "
            "A text file is one document: add files, or split it with --set corpus.sources.0.unit=paragraph (or line)."
        )
    bound = int(distinct[max(1, round(len(distinct) * settings.heldout))])
    stats = {
        "format": CORPUS_FORMAT,
        "read": len(hashes) + dropped.total(),
        "kept": len(hashes),
        "dropped": dict(dropped),
        "heldout": int((np.asarray(hashes) < bound).sum()),
        "heldout_below": bound,
    }
    write_json(folder / "stats.json", stats)
    return stats


def read_stats(folder: Path) -> dict[str, Any]:
    return read_json(folder / "stats.json", CORPUS_FORMAT)


def read_corpus(folder: Path) -> Iterator[tuple[Document, bool]]:
    """Each kept document, and whether it is held out."""
    bound = read_stats(folder)["heldout_below"]
    for path in sorted((folder / "documents").glob("*.jsonl.gz")):
        with gzip.open(path) as shard:
            for record in map(json.loads, shard):
                yield Document(record["id"], record["text"]), split_hash(record["text"]) < bound


def _write_shards(documents: Iterator[Document], folder: Path) -> None:
    folder.mkdir()
    for number, first in zip(count(), documents):
        with gzip.GzipFile(folder / f"{number:05}.jsonl.gz", "wb", compresslevel=1, mtime=0) as shard:
            for document in chain([first], documents):
                shard.write(json.dumps(vars(document), ensure_ascii=False).encode() + b"\n")
                if shard.tell() >= SHARD_BYTES:
                    break
