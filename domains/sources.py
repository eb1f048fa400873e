"""A recipe's sources: what identifies them, how they divide into portions, and reading one."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from sublang import console, files, limits
from sublang.artifacts import digest, fingerprint
from sublang.domains.document import BROKEN, Document
from sublang.domains.readers import read_entry
from sublang.domains.readers.records import to_document
from sublang.domains.recipe import Source
from sublang.errors import SublangError, first_line
from sublang.rows import Row

PORTION_BYTES = 1 << 22
_HOPELESS = 1000  # so many broken records and no good one mean a wrong setting, and reading on would take hours


@dataclass(frozen=True)
class Portion:
    """What one task reads: some of a source's files, or shard `shard[1]` of a data set's `shard[0]`."""

    source: Source
    files: tuple[tuple[str, Path], ...] = ()
    shard: tuple[int, int] | None = None


@dataclass
class Tally:
    """How many of a source's records are broken."""

    records: int = 0
    broken: int = 0
    first: str | None = None  # the first one's problem

    def add(self, document: Document) -> None:
        self.records, self.first = self.records + 1, self.first or document.problem
        self.broken += document.fault == BROKEN

    def __add__(self, later: "Tally") -> "Tally":
        return Tally(self.records + later.records, self.broken + later.broken, self.first or later.first)

    def check(self, source: Source) -> None:
        if self.broken > source.max_broken * self.records:
            raise SublangError(
                f"{self.first} Broken records: {self.broken:,} of {self.records:,}, which is more than the "
                f"{source.max_broken * 100:g}% that the source's max_broken lets be skipped."
            )

    def tell(self) -> None:
        if self.broken:
            console.warn(f"broken records skipped: {self.broken:,} of {self.records:,}. The first is at {self.first}")


def divide(source: Source) -> list[Portion]:
    """In reading order, whatever the number of workers. A capped source stays whole, to be read from its start."""
    if source.path is None:
        with _reading(source):
            shards = 1 if source.max_documents else _stream(source).num_shards
        return [Portion(source, shard=(shards, index) if shards > 1 else None) for index in range(shards)]
    groups: list[list[tuple[str, Path]]] = [[]]
    size = 0
    for name, path in files.find(source.path).items():
        if size >= PORTION_BYTES and not source.max_documents:
            groups.append([])
            size = 0
        groups[-1].append((name, path))
        size += path.stat().st_size
    return [Portion(source, tuple(group)) for group in groups]


def read_portion(portion: Portion, notes: Counter[str], tally: Tally) -> Iterator[Document]:
    """Empty and broken documents are passed on, for the caller to count."""
    for each in islice(
        _read_files(portion, notes) if portion.files else _read_dataset(portion, notes), portion.source.max_documents
    ):
        if len(each.text) > limits.DOCUMENT_CHARACTERS:
            raise SublangError(
                f"{each.id}: this document has {len(each.text):,} characters, and the limit is "
                f"{limits.DOCUMENT_CHARACTERS:,}. Split it; for plain text, set the source's unit to paragraph or line."
            )
        tally.add(each)
        if tally.broken == tally.records == _HOPELESS:
            tally.check(portion.source)
        yield replace(each, id=files.whole_characters(each.id), text=files.whole_characters(each.text))


def read_source(source: Source, notes: Counter[str]) -> Iterator[Document]:
    """Without the broken records, which are counted and told."""
    tally = Tally()
    for portion in divide(source):
        yield from (each for each in read_portion(portion, notes, tally) if each.fault != BROKEN)
    tally.check(source)
    tally.tell()
    if not tally.records:
        console.warn(f"{source.path or source.dataset}: it holds no documents in a corpus format.")
    notes += Counter({BROKEN: tally.broken})


def describe_source(source: Source) -> dict[str, Any]:
    """What decides a source's documents, with local files known by their content and not by their place."""
    settings = source.model_dump(exclude={"weight", "licence", "citation"})
    if source.path is not None:
        found, settings["path"] = files.find(source.path), None
    elif source.dataset and Path(source.dataset).is_absolute():
        found, settings["dataset"] = files.find(source.dataset), None
    else:
        return settings
    return settings | {"fingerprint": digest([list(found), fingerprint(found.values())])}


def _read_files(portion: Portion, notes: Counter[str]) -> Iterator[Document]:
    for name, path in portion.files:
        with files.open_entry(path, notes, portion.source.encoding) as entry:
            yield from read_entry(entry, name, portion.source, named_directly=path == Path(str(portion.source.path)))


def _read_dataset(portion: Portion, notes: Counter[str]) -> Iterator[Document]:
    source = portion.source
    with _reading(source):
        stream, name = _stream(source), Path(str(source.dataset)).name
        if portion.shard:
            stream, name = stream.shard(*portion.shard), f"{name}/{portion.shard[1]}"
        for number, values in enumerate(stream, 1):
            yield to_document(Row(f"{name}, row {number}", str(number), values), name, source, notes)


def _stream(source: Source) -> Any:
    import datasets

    options = source.model_dump(include={"data_files", "split", "revision"})
    return datasets.load_dataset(source.dataset, source.config, streaming=True, **options)


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except SublangError:
        raise
    except Exception as error:  # datasets passes on whatever its file systems and parsers raise
        remedy = (
            "It is made by a script, which is never run: set `dataset: json` and `data_files` to its files' address"
            if "script" in str(error)
            else "Check its name and the network"
        )
        raise SublangError(
            f"corpus.sources: the data set {source.dataset} could not be read ({first_line(error)}). "
            f"{remedy}, or download the files and give them with --corpus."
        ) from None
