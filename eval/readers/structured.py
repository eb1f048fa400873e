"""JSON Lines, a JSON list of records, and SQuAD."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sublang import files
from sublang.errors import SublangError
from sublang.eval.readers.records import Record


def is_json(path: Path, lines: list[str]) -> bool:
    start = "".join(lines[:20]).lstrip()[:200]
    return files.suffix(path) in (".json", ".jsonl", ".ndjson") or bool(re.match(r'(\[\s*)?\{\s*"[^"\n]*"\s*:', start))


def read_json(path: Path, lines: list[str]) -> Iterator[Record]:
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if filled and not _is_whole(filled[0][1]) and files.suffix(path) not in (".jsonl", ".ndjson"):
        filled = [(1, "".join(lines))]
    for number, source in filled:
        value = files.parse_json(source, path, number)
        if isinstance(value, dict) and isinstance(value.get("data"), list):
            value = value["data"]
        for index, item in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"{path}, item {index}" if isinstance(value, list) else f"{path}:{number}"
            if "paragraphs" in _object(item, place):
                yield from _squad_article(item, place, f"article {number}.{index}")
            else:
                yield Record(place, item)


def _squad_article(article: dict[str, Any], place: str, group: str) -> Iterator[Record]:
    for number, paragraph in enumerate(_list(article, "paragraphs", place), 1):
        here = f"{place}, paragraph {number}"
        for index, question in enumerate(_list(_object(paragraph, here), "qas", here), 1):
            values = {**_object(question, here), "context": paragraph.get("context"), "group": group}
            if question.get("is_impossible") is True:
                values["answers"] = []
            yield Record(f"{here}, question {index}", values)


def _is_whole(line: str) -> bool:
    try:
        json.loads(line)
    except json.JSONDecodeError:
        return False
    return True


def _object(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SublangError(f"{place}: expected a JSON object, got {value!r:.40}. Write each record as an object.")
    return value


def _list(holder: dict[str, Any], name: str, place: str) -> list[Any]:
    if not isinstance(holder.get(name), list):
        raise SublangError(f'{place}: "{name}" is missing or not a list. Follow the SQuAD layout.')
    return holder[name]
