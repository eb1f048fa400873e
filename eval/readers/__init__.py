"""Task files in, examples out. The format is told from the content, since `.txt` may hold any of them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from sublang import rows
from sublang.errors import SublangError
from sublang.eval.examples import Example, Kind
from sublang.eval.readers.conll import read_conll
from sublang.eval.readers.records import BUILDERS, Record, names_of
from sublang.eval.readers.squad import unnest_squad
from sublang.files import Entry, open_entry

_COLUMNS = {"qa": ("question", "context", "answers"), "classify": ("text", "label")}


def _records(entry: Entry, kind: Kind, fields: Mapping[str, str]) -> Iterator[Record]:
    if rows.is_parquet(entry):
        return unnest_squad(rows.parquet_rows(entry))
    if rows.is_json(entry):
        return unnest_squad(rows.json_rows(entry))
    if kind == "ner":
        return read_conll(entry)
    needed = [names_of(name, fields) for name in _COLUMNS[kind]]
    table = rows.table_rows(entry, needed, "map yours with `fields` in the benchmark file")
    return (Record(row.place, row.values) for row in table)


def read_examples(path: Path, kind: Kind, fields: Mapping[str, str] | None = None) -> list[Example]:
    """`fields` maps sublang's field names to the file's."""
    with open_entry(path) as entry:
        records = list(_records(entry, kind, fields or {}))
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
