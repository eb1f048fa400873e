"""Reads a table that was saved as JSON column by column, as by pandas' `to_json()` or `datasets`' `to_dict()`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from sublang.eval.data.readers.reading import Reading
from sublang.inputs.rows import Row, normalise_name


def by_row(rows: Iterable[Row], reading: Reading, notes: Counter[str]) -> Iterator[Row]:
    """Turns a file's only object into rows, if it has a text or a list of words under each index."""
    texts = [name for field in ("text", "question", "query") if reading.has(field) for name in reading.names(field)]
    words = reading.names("words") if reading.has("words") else []
    head = list(islice(rows := iter(rows), 2))
    if len(head) != 1 or not isinstance(head[0].content, dict):
        return chain(head, rows)
    columns = {normalise_name(name): _cells(column) for name, column in head[0].content.items()}
    indices = {tuple(each) for each in columns.values()}
    is_table = any(name in columns for name in texts) or any(
        isinstance(cell, list) for name in words for cell in columns.get(name, {}).values()
    )
    if not is_table or len(indices) > 1 or not (index := indices.pop()):
        return iter(head)
    return (
        Row(f"{head[0].place}, row {number}", str(number), {name: cells[key] for name, cells in columns.items()})
        for number, key in enumerate(index, 1)
    )


def _cells(column: Any) -> dict[Any, Any]:
    return column if isinstance(column, dict) else dict(enumerate(column)) if isinstance(column, list) else {}
