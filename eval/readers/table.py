"""CSV and TSV. Every cell is a literal string, so `NA` and `01` stay what they are."""

import csv
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from sublang.errors import SublangError
from sublang.eval.examples import Kind
from sublang.eval.readers.records import Record, folded, names_of

_NEEDED = {"qa": ("question", "context", "answers"), "classify": ("text", "label")}
_HEADER_WITHIN = 20  # lines; spreadsheets put titles above it


def read_table(path: Path, lines: list[str], kind: Kind, fields: Mapping[str, str]) -> Iterator[Record]:
    csv.field_size_limit(sys.maxsize)
    above, delimiter = _find_header(path, lines, [names_of(name, fields) for name in _NEEDED[kind]])
    rows = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        header = [folded(name) for name in next(rows)]
        if twice := {name for name in header if name and header.count(name) > 1}:
            raise SublangError(f'{path}:{number}: two columns are named "{min(twice)}". Rename one.')
        number += 1
        for row in rows:
            if any(cell.strip() for cell in row[len(header) :]):
                raise SublangError(
                    f"{path}:{number}: {len(row)} cells under {len(header)} columns. "
                    f"Put quotes around text that holds {delimiter!r}."
                )
            if any(cell.strip() for cell in row) and [folded(cell) for cell in row] != header:
                yield Record(f"{path}:{number}", dict(zip(header, row + [""] * len(header), strict=False)))
            number = above + rows.line_num + 1
    except csv.Error as error:
        raise SublangError(
            f"{path}:{number}: the quotes do not pair up ({error}). Inside a quoted cell, write a quote as two."
        ) from None


def _find_header(path: Path, lines: list[str], needed: list[tuple[str, ...]]) -> tuple[int, str]:
    for above, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",\t;|":
            names = {folded(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))}
            if all(names.intersection(choices) for choices in needed):
                return above, delimiter
    raise SublangError(
        f"{path}:1: found neither JSON nor a header row with the columns {', '.join(each[0] for each in needed)}. "
        "Name the columns so, or map yours with `fields` in the benchmark file."
    )
