"""Reads labels that are given as 0 or 1 for every class: in a vector, in an object, or in a column for each."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from sublang.errors import SublangError
from sublang.eval.data.readers.record import Record, is_blank

CLASSES = "(classes)"  # the field in which a record has the labels that its indicators stand for
_HEAD = 200  # records
_YES, _NO = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n", "")


def flag(value: Any) -> bool | None:
    """Reads yes or no as tables spell them. It returns None for anything else."""
    word = "" if value is None else str(value).strip().lower()
    return True if word in _YES else False if word in _NO else None


def given_labels(record: Record) -> Any:
    """Returns a record's label or its list of labels, as the file spells them."""
    if CLASSES in record.values:
        return record.values[CLASSES]
    given, reading = record.get("label"), record.reading
    splits = (
        reading.multilabel
        or reading.label_separator
        or (reading.multilabel is None and record.column("label") == "labels")
    )
    if splits and is_blank(given):
        return []
    found = record.unpacked(given)
    if isinstance(found, dict):
        return _chosen(record, found)
    if isinstance(found, list) and (splits or reading.multilabel is None):
        return found
    if splits and isinstance(given, str):
        parts = given.split(reading.label_separator) if reading.label_separator else given.replace("|", ";").split(";")
        return [part for part in parts if part.strip()]
    return given


def _chosen(record: Record, indicators: Mapping[Any, Any]) -> list[Any]:
    for name, value in indicators.items():
        if flag(value) is None:
            raise SublangError(
                f'{record.place}: the label "{name}" has the value {value!r:.40}. Make it 0 or 1, or list the labels.'
            )
    return [name for name, value in indicators.items() if flag(value)]


def with_classes(records: Iterable[Record]) -> Iterator[Record]:
    """Reads the indicators of one file. Only the whole file tells a vector such as [0, 1] from two numbered labels."""
    if not (head := list(islice(records := iter(records), _HEAD))):
        return iter(())
    first, names = head[0], head[0].reading.spelt("label")
    if not (len(names) > 1 or any(_is_vector(_items(each)) for each in head)):
        return chain(head, records)
    given = [*head, *records]
    rows = list(map(_items, given))
    if not (_are_columns(rows) if len(names) > 1 else _are_vectors(rows)):
        return iter(given)
    if len(names) <= 1:
        names = list(map(str, range(_checked_length(given, rows))))
        first.notes["label_vectors_read_by_position"] += len(given) * (not first.reading.relabel)
    return (
        replace(record, values={**record.values, CLASSES: _chosen(record, dict(zip(names, row, strict=True)))})
        for record, row in zip(given, rows, strict=True)
    )


def _items(record: Record) -> list[Any]:
    if not record.column("label"):
        return []
    found = record.unpacked(record.get("label"))
    if isinstance(found, str) and found.strip():
        marks = r"[;|,\s]+" if found.count(",") > 1 else r"[;|\s]+"  # "1,0" may be a number
        return re.split(marks, found.replace(record.reading.label_separator or ";", ";").strip())
    return found if isinstance(found, list) else []


def _is_vector(row: Sequence[Any]) -> bool:
    return len(row) > 1 and all(_number(each) is not None for each in row)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (OverflowError, TypeError, ValueError):
        return None


def _are_columns(rows: Sequence[list[Any]]) -> bool:
    """Several columns may also hold a label each. Where most cells are 0 or 1, the others are mistakes."""
    flags = [flag(each) for row in rows for each in row if not is_blank(each)]
    others = {_number(each) for row in rows for each in row if flag(each) is None}
    numbered = all(each is not None and each > 1 and each.is_integer() for each in others)
    return not others or (not numbered and 2 * flags.count(None) < len(flags))


def _are_vectors(rows: Sequence[list[Any]]) -> bool:
    """A list of labels names each once, and has no fractions. A few faulty rows do not change what the others are."""
    vectors = list(filter(_is_vector, rows))
    if 2 * len(vectors) <= sum(map(bool, rows)):
        return False
    numbers = [list(map(float, row)) for row in vectors]
    values, is_even = set(chain(*numbers)), len(set(map(len, vectors))) == 1
    repeats = sum(len(set(row)) < len(row) for row in numbers)
    if 2 * repeats > len(vectors):
        return is_even or values <= {0, 1}
    is_bare = not any(isinstance(each, str) for each in chain(*vectors))  # labels such as "0.1" are strings
    if values <= {0, 1}:
        return is_even and bool(repeats or (is_bare and [1, 0] in numbers and all(len(row) != 1 for row in rows)))
    return is_even and is_bare and all(0 <= each <= 1 for each in values)


def _checked_length(records: Sequence[Record], rows: Sequence[list[Any]]) -> int:
    length = len(next(filter(_is_vector, rows)))
    for record, row in zip(records, rows, strict=True):
        if (filled := sum(not is_blank(each) for each in row)) != length or len(row) != length:
            raise SublangError(
                f"{record.place}: its vector of labels has {filled} places, and the first has {length}. "
                "Give each vector a 0 or a 1 for every label."
            )
    return length
