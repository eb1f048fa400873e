"""Records from JSON, JSON Lines, CSV, TSV and Parquet, streamed, each with its place. No schema is inferred."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from sublang.errors import SublangError
from sublang.files import Entry, damaged, parse_json

_JSON_LINES = (".jsonl", ".ndjson")
# Keys under which APIs and exports wrap their list of records.
_WRAPPERS = ("data", "results", "documents", "questions")
_HEADER_WITHIN = 20  # lines; spreadsheets put titles above it


@dataclass(frozen=True)
class Row:
    place: str
    number: str  # its line or item, unique in the file
    values: dict[str, Any]


def folded(name: str) -> str:
    """Column names match whatever their case and spacing."""
    return "_".join(name.lower().split())


def is_json(entry: Entry) -> bool:
    return entry.suffix in (".json", *_JSON_LINES) or bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', entry.start))


def is_parquet(entry: Entry) -> bool:
    return entry.head.startswith(b"PAR1")


def as_object(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SublangError(f"{place}: expected a JSON object, got {value!r:.40}. Write each record as an object.")
    return value


def json_rows(entry: Entry, text_field: str = "text") -> Iterator[Row]:
    """A line at a time, unless the first line shows the file to be one JSON value."""
    filled = ((number, line) for number, line in entry.lines() if not line.isspace())
    sources: Iterator[tuple[int, str]] = chain(first := list(islice(filled, 1)), filled)
    if first and entry.suffix not in _JSON_LINES and not _is_whole(first[0][1]):
        sources = iter([(1, _rejoined(sources))])
    for number, source in sources:
        value = parse_json(source, entry.place, number)
        if isinstance(value, dict) and not value.keys() & {text_field, "context", "words", "tokens"}:
            value = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), list)), value)
        if isinstance(value, list):
            for index, item in enumerate(value, 1):
                place = f"{entry.place}:{number}, item {index}"
                yield Row(place, f"{number}.{index}", as_object(item, place))
        else:
            yield Row(f"{entry.place}:{number}", str(number), as_object(value, f"{entry.place}:{number}"))


def _is_whole(line: str) -> bool:
    try:
        json.loads(line)
    except json.JSONDecodeError:
        return False
    return True


def _rejoined(lines: Iterator[tuple[int, str]]) -> str:
    """With the empty lines back in, so that an error's line number is true."""
    parts, last = [], 0
    for number, line in lines:
        parts.append("\n" * (number - last - 1) + line)
        last = number
    return "".join(parts)


def parquet_rows(entry: Entry) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    with entry.seekable() as file:
        try:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(256)
            for number, values in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                yield Row(f"{entry.place}, row {number}", str(number), values)
        except (pyarrow.ArrowException, OSError) as error:
            raise damaged(entry.place, error) from None


def table_rows(entry: Entry, needed: Sequence[Sequence[str]], remedy: str) -> Iterator[Row]:
    """CSV or TSV, under the first row that has one of each `needed` set of names. `NA` and `01` stay strings."""
    csv.field_size_limit(sys.maxsize)
    lines = (line for _, line in entry.lines())
    top = list(islice(lines, _HEADER_WITHIN))
    if not top:
        return
    above, delimiter = _find_header(top, needed, entry.place, remedy)
    rows = csv.reader(chain(top[above:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        header = [folded(name) for name in next(rows)]
        if twice := {name for name in header if name and header.count(name) > 1}:
            raise SublangError(f'{entry.place}:{number}: two columns are named "{min(twice)}". Rename one.')
        number += 1
        for row in rows:
            place = f"{entry.place}:{number}"
            if any(cell.strip() for cell in row[len(header) :]):
                raise SublangError(
                    f"{place}: {len(row)} cells under {len(header)} columns. Quote text that holds {delimiter!r}."
                )
            if any(cell.strip() for cell in row) and [folded(cell[:100]) for cell in row] != header:
                yield Row(place, str(number), dict(zip(header, row + [""] * len(header), strict=False)))
            number = above + rows.line_num + 1
    except csv.Error as error:
        raise SublangError(
            f"{entry.place}:{number}: the quotes do not pair up ({error}). Inside a quoted cell, write a quote as two."
        ) from None


def _find_header(top: list[str], needed: Sequence[Sequence[str]], place: str, remedy: str) -> tuple[int, str]:
    for above, line in enumerate(top):
        # The delimiter that the line has most of comes first; a table of one column has none.
        for delimiter in sorted(",\t;|", key=lambda each: (-line.count(each), each != "\t" or "," in line)):
            names = {folded(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))}
            if all(names.intersection(map(folded, choices)) for choices in needed):
                return above, delimiter
    raise SublangError(
        f"{place}:1: found no header row with the columns {', '.join(each[0] for each in needed)}. "
        f"Name the columns so, or {remedy}."
    )
