"""The work on one shard, in each pass over the corpus. Passes meet only through files in the work folder."""

import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
import zstandard

from sublang.domains.curation import cleaning, decontamination, dedup, selection
from sublang.domains.curation.ngrams import WordHashes
from sublang.domains.document import BROKEN, DELETION, Document
from sublang.domains.recipe import Corpus
from sublang.domains.sources import Portion, Tally, read_portion
from sublang.domains.vocabulary import encode_ids, load_backend

SHARD_CHARACTERS = 1 << 22
SHARD_DOCUMENTS = 20_000
KEPT, HELDOUT = -1, -2  # fates; a dropped document's is the number of its reason
FAULTS = (DELETION, BROKEN, "empty", "no_text_layer", "too_short")
FACTS = np.dtype([("hash", "u8"), ("key", "u8"), ("words", "i8"), ("tokens", "i8"), ("fault", "i1")])


@dataclass(frozen=True)
class Shard:
    name: str
    source: int
    size: int  # documents


def _save(path: Path, documents: list[Document]) -> None:
    path.write_bytes(zstandard.compress(json.dumps([list(vars(each).values()) for each in documents]).encode(), 1))


def _load(path: Path) -> list[Document]:
    return [Document(*fields) for fields in json.loads(zstandard.decompress(path.read_bytes()))]


@dataclass(frozen=True)
class Reading:
    """Cuts each portion of the sources into shards."""

    portions: list[tuple[int, Portion]]  # with their sources' numbers
    work: Path
    shard_characters: int

    def __call__(self, task: int) -> None:
        notes, tally = Counter[str](), Tally()
        documents, sizes = read_portion(self.portions[task][1], notes, tally), []
        for number, first in zip(count(), documents):
            batch, characters = [], 0
            for document in chain([first], documents):
                batch.append(document)
                characters += len(document.text)
                if characters >= self.shard_characters or len(batch) == SHARD_DOCUMENTS:
                    break
            _save(self.work / f"{task}-{number}.raw", batch)
            sizes.append(len(batch))
        (self.work / f"{task}.read").write_text(json.dumps({"sizes": sizes, "notes": notes, "tally": vars(tally)}))

    def outcome(self) -> tuple[list[Shard], Counter[str]]:
        """Raises if too many of a source's records were broken."""
        shards: list[Shard] = []
        notes, tallies = Counter[str](), defaultdict[int, Tally](Tally)
        for task, (source, _) in enumerate(self.portions):
            read = json.loads((self.work / f"{task}.read").read_text())
            shards += [Shard(f"{task}-{number}", source, size) for number, size in enumerate(read["sizes"])]
            notes.update(read["notes"])
            tallies[source] += Tally(**read["tally"])
        for source, portion in dict(self.portions).items():
            tallies[source].check(portion.source)
        sum(tallies.values(), Tally()).tell()
        return shards, notes


@dataclass(frozen=True)
class Passes:
    settings: Corpus
    shards: list[Shard]
    work: Path
    tokenizer: Path | None  # to count tokens by, where there is a budget

    def path(self, task: int, kind: str) -> Path:
        return self.work / f"{self.shards[task].name}.{kind}"

    def arrays(self, name: str) -> Iterator[np.ndarray]:
        """What `examine` found, shard by shard."""
        for task in range(len(self.shards)):
            with np.load(self.path(task, "npz")) as found:
                yield found[name]

    def notes(self, task: int) -> dict[str, Any]:
        return json.loads(self.path(task, "json").read_text())

    def examine(self, task: int) -> None:
        """Clean a shard, and work out all that the decisions need to know of each document."""
        settings, changes = self.settings, Counter[str]()
        steps, hasher = cleaning.steps_of(settings.clean), WordHashes()
        shortest = 0 if settings.all_sources[self.shards[task].source].benchmark else settings.clean.min_characters
        documents = [
            replace(each, text=cleaning.clean(each.text, steps, changes)) for each in _load(self.path(task, "raw"))
        ]
        words = [hasher.of(each.text) for each in documents]

        facts = np.zeros(len(documents), FACTS)
        for at, each in enumerate(documents):
            plain = " ".join(each.text.split())
            fault = each.fault or ("empty" if not plain else "too_short" if len(plain) < shortest else None)
            key = xxhash.xxh3_64_intdigest(each.key.encode()) if each.key else 0
            facts[at] = (
                xxhash.xxh3_64_intdigest(plain.encode()),
                key,
                len(words[at]),
                0,
                FAULTS.index(fault) if fault else KEPT,
            )
        if self.tokenizer:
            facts["tokens"] = [
                len(ids) for ids in encode_ids(load_backend(self.tokenizer), [each.text for each in documents])
            ]
        found = {"facts": facts, "shared": decontamination.shared_runs(words, np.load(self.work / "guarded.npy", "r"))}
        if settings.dedup.near:
            found["signatures"] = dedup.signatures(words)
        if settings.select:
            found["features"] = selection.count_features(words).astype(np.int32)
        np.savez(self.path(task, "npz"), allow_pickle=False, **found)
        notes = {"ids": [each.id for each in documents], "problems": [each.problem for each in documents]}
        self.path(task, "json").write_text(json.dumps(notes | {"cleaned": changes}))
        _save(self.path(task, "clean"), documents)

    def score(self, task: int) -> None:
        weights, hasher = np.load(self.work / "weights.npy"), WordHashes()
        scores = [selection.likeness(hasher.of(each.text), weights) for each in _load(self.path(task, "clean"))]
        np.save(self.path(task, "scores.npy"), scores)

    def write(self, folder: Path, task: int) -> None:
        """Write the documents that are kept."""
        fates, lines = np.load(self.path(task, "fates.npy")), []
        for document, fate in zip(_load(self.path(task, "clean")), fates.tolist(), strict=True):
            if fate in (KEPT, HELDOUT):
                record = {"id": document.id, "text": document.text, "source": self.shards[task].source}
                lines.append(json.dumps(record | {"heldout": fate == HELDOUT}, ensure_ascii=False) + "\n")
        if lines:
            (folder / f"{task:06}.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode(), 1, mtime=0))
