"""Task files in, examples out. The format is told from the content, since `.txt` may hold any of them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from sublang import files
from sublang.errors import SublangError
from sublang.eval.examples import Example, Kind
from sublang.eval.readers.conll import read_conll
from sublang.eval.readers.records import BUILDERS, Record
from sublang.eval.readers.structured import is_json, read_json
from sublang.eval.readers.table import read_table


def read_examples(path: Path, kind: Kind, fields: Mapping[str, str] | None = None) -> list[Example]:
    """`fields` maps sublang's field names to the file's."""
    lines = [line for _, line in files.lines(path)]
    records: Iterator[Record]
    if is_json(path, lines):
        records = read_json(path, lines)
    elif kind == "ner":
        records = read_conll(path, lines)
    else:
        records = read_table(path, lines, kind, fields or {})
    examples: dict[str, Example] = {}
    places: dict[str, str] = {}
    for number, record in enumerate(records):
        example = BUILDERS[kind](record.mapped(fields or {}), str(number))
        if example.id in examples:
            raise SublangError(
                f'{record.place}: the id "{example.id}" is also at {places[example.id]}. Make the ids unique.'
            )
        examples[example.id], places[example.id] = example, record.place
    if not examples:
        raise SublangError(f"{path}: no examples found. Check that this is the right file, and of kind {kind}.")
    return list(examples.values())
