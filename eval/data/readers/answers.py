"""Reads a question's answers in their several layouts, with the several ways of saying that there is none."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sublang.errors import SublangError
from sublang.eval.data.readers.counting import recount
from sublang.eval.data.readers.indicators import flag
from sublang.eval.data.readers.offsets import Annotated, Mention
from sublang.eval.data.readers.record import Record, is_blank

_ANSWERS = "(answers)"  # the field in which a record has its answers, once they are read
_NO_ANSWER = re.compile(r"\W*(no[ _-]?answer|unanswerable|impossible|cls|n/a|nan|none|null)\W*", re.IGNORECASE)
_QUAC = "CANNOTANSWER"  # it is also the last word of every context


def given_answers(record: Record) -> list[tuple[str, int | None]]:
    """Returns each answer's text and start. A question that its context does not answer has none."""
    if _ANSWERS in record.values:
        return record.values[_ANSWERS]
    if flag(record.values.get("is_impossible")):
        return []
    context, found = str(record.get("context", required=False)), []
    for answer in _objects(record, context):
        text, start = answer.get("text"), _offset(answer.get("start", answer.get("answer_start")), record.place)
        if text is None and start is not None and isinstance(end := answer.get("end"), int) and 0 <= start < end:
            text = context[start:end]
        is_unplaced = start is None or start <= 0
        if (is_blank(text) and is_unplaced and "text" in answer) or text == _QUAC:
            continue
        if is_unplaced and _NO_ANSWER.fullmatch(str(text or "")) and str(text).lower() not in context.lower():
            record.notes["answers_read_as_no_answer"] += 1
        else:
            found.append((record.string("an answer", text), start))
    return found


def predicted_answer(record: Record) -> str:
    """Returns the first answer's text. With no context to look in, "none" may be a real answer."""
    if record.column("context"):
        return next((text for text, _ in given_answers(record)), "")
    first = next((each.get("text") for each in _objects(record, "")), None)
    return "" if is_blank(first) or first == _QUAC else str(first)


def _objects(record: Record, context: str) -> list[dict[str, Any]]:
    """Returns the answers as objects with `text` and perhaps a start."""
    given = record.get("answers")
    if isinstance(given, str) and (given.strip() == "[]" or given not in context):
        given = record.unpacked(given)
    if isinstance(given, dict) and isinstance(given.get("text"), list):  # the hub's columns of lists
        return _paired(given["text"], given.get("answer_start", given.get("start")))
    if not isinstance(given, list | dict):
        return [] if is_blank(given) else [{"text": given, "start": record.optional("answer_start")}]
    if isinstance(given, list) and not any(isinstance(each, dict) for each in given):
        return _paired(given, record.unpacked(record.get("answer_start", required=False)))
    return [
        each if isinstance(each, dict) else {"text": each} for each in (given if isinstance(given, list) else [given])
    ]


def _paired(texts: list[Any], starts: Any) -> list[dict[str, Any]]:
    starts = starts if isinstance(starts, list) else [starts]
    return [{"text": text, "start": starts[at] if at < len(starts) else None} for at, text in enumerate(texts)]


def _offset(given: Any, place: str) -> int | None:
    if given is None or str(given).strip().lower() in ("", "nan", "na", "n/a"):  # as pandas and R write none
        return None
    with suppress(ValueError, TypeError, OverflowError):
        if float(given).is_integer():
            return int(float(given))
    raise SublangError(f"{place}: an answer starts at {given!r:.40}. Give a character offset, or none.")


def with_answers(records: Iterable[Record]) -> Iterator[Record]:
    """Reads the answers of one file, and converts their offsets to characters."""
    given = [(record, given_answers(record) if record.column("context") else []) for record in records]
    if not given:
        return
    first = given[0][0]
    documents = recount([_marked(*each) for each in given], first.reading, first.notes)
    for (record, answers), document in zip(given, documents, strict=True):
        starts = (mention.spans[0][0] for mention in document.mentions)
        placed = [(text, next(starts) if _is_placed(start) else start) for text, start in answers]
        yield replace(record, values={**record.values, _ANSWERS: placed})


def _is_placed(start: int | None) -> bool:
    return start is not None and start >= 0


def _marked(record: Record, answers: list[tuple[str, int | None]]) -> Annotated:
    placed = [(text, start or 0) for text, start in answers if _is_placed(start)]
    mentions = [Mention(record.place, [(start, start + len(text))], "", text, has_end=False) for text, start in placed]
    return Annotated(record.place, "", record.text("context") if mentions else "", mentions)
