"""SQuAD's layout: articles of paragraphs of questions."""

from collections.abc import Iterator
from typing import Any

from sublang.errors import SublangError
from sublang.eval.readers.records import Record
from sublang.rows import Row, as_object


def unnest_squad(rows: Iterator[Row]) -> Iterator[Record]:
    """A record for each question of an article. Rows that are no articles pass through."""
    for row in rows:
        if "paragraphs" not in row.values:
            yield Record(row.place, row.values)
            continue
        for number, paragraph in enumerate(_list(row.values, "paragraphs", row.place), 1):
            here = f"{row.place}, paragraph {number}"
            for index, question in enumerate(_list(as_object(paragraph, here), "qas", here), 1):
                values = as_object(question, here) | {
                    "context": paragraph.get("context"),
                    "group": f"article {row.number}",
                }
                if question.get("is_impossible") is True:
                    values["answers"] = []
                yield Record(f"{here}, question {index}", values)


def _list(holder: dict[str, Any], name: str, place: str) -> list[Any]:
    if not isinstance(holder.get(name), list):
        raise SublangError(f'{place}: "{name}" is missing or not a list. Follow the SQuAD layout.')
    return holder[name]
