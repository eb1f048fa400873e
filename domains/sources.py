"""Reading documents from a recipe's sources."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from sublang import files
from sublang.artifacts import digest, fingerprint
from sublang.domains.recipe import Source
from sublang.errors import SublangError, first_line, suggest


@dataclass(frozen=True)
class Document:
    id: str
    text: str


def read_source(source: Source) -> Iterator[Document]:
    """Stream a source's documents. Empty ones are passed on, for the caller to count."""
    if source.path is None:
        documents = _read_dataset(source)
    else:
        documents = (each for name, path in _files(source.path).items() for each in _reader(path)(path, name, source))
    return islice(documents, source.max_documents)


def describe_source(source: Source) -> dict[str, Any]:
    """A source's settings, with local files known by their content and not by their place."""
    settings = source.model_dump()
    if source.path is not None:
        found, settings["path"] = _files(source.path), None
    elif Path(str(source.dataset)).is_absolute():
        found, settings["dataset"] = files.find(str(source.dataset)), None
    else:
        return settings
    return settings | {"fingerprint": digest([list(found), fingerprint(found.values())])}


def _read_text(path: Path, name: str, source: Source) -> Iterator[Document]:
    if source.unit == "file":
        yield Document(name, files.text(path))
        return
    for filled, run in groupby(files.lines(path), key=lambda numbered: bool(numbered[1].strip())):
        if filled:
            for part in ([line] for line in run) if source.unit == "line" else [list(run)]:
                yield Document(f"{name}:{part[0][0]}", "".join(line for _, line in part).strip())


def _read_json_lines(path: Path, name: str, source: Source) -> Iterator[Document]:
    for number, record in files.json_lines(path):
        yield _document(record, source, f"{path}:{number}", f"{name}:{number}")


def _read_dataset(source: Source) -> Iterator[Document]:
    import datasets

    try:
        rows = datasets.load_dataset(
            source.dataset,
            source.config,
            data_files=source.data_files,
            split=source.split,
            revision=source.revision,
            streaming=True,
        )
        for number, row in enumerate(rows, 1):
            yield _document(
                row, source, f"{source.dataset}, row {number}", f"{Path(str(source.dataset)).name}:{number}"
            )
    except SublangError:
        raise
    except Exception as error:  # datasets passes on whatever its file systems and parsers raise
        raise SublangError(
            f"corpus.sources: the data set {source.dataset} could not be read ({first_line(error)}). "
            "Check its name and the network, or download its files and give them with --corpus."
        ) from None


def _document(record: Mapping[str, Any], source: Source, place: str, default_id: str) -> Document:
    if source.text_field not in record:
        raise SublangError(
            f'{place}: no field "{source.text_field}". Set the source\'s text_field to the one that holds the text. '
            + suggest(source.text_field, record)
        )
    text, given_id = record[source.text_field], record.get(source.id_field)
    if not isinstance(text, str | None):
        raise SublangError(f'{place}: "{source.text_field}" is a {type(text).__name__}. Make it a string.')
    identifier = default_id if given_id is None else str(given_id)
    return Document(files.whole_characters(identifier), files.whole_characters(text or ""))


Reader = Callable[[Path, str, Source], Iterator[Document]]
READERS: dict[str, Reader] = {
    ".txt": _read_text,
    ".text": _read_text,
    ".md": _read_text,
    "": _read_text,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json_lines,
}


def _reader(path: Path) -> Reader:
    if (ending := files.suffix(path)) not in READERS:
        raise SublangError(
            f"{path}: {ending} is not a corpus format. Narrow the pattern to text (.txt, .md) or JSON Lines files, "
            "or load the folder as a `dataset`."
        )
    return READERS[ending]


def _files(pattern: str) -> dict[str, Path]:
    found = files.find(pattern)
    for path in found.values():
        _reader(path)
    return found
