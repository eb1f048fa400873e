"""From a raw record, in whatever format it came, to a checked example."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sublang.errors import SublangError
from sublang.eval.examples import Answer, Example, Kind, Labelled, Question, Tagged
from sublang.eval.tags import is_tag, to_iob2
from sublang.files import whole_characters
from sublang.rows import folded

# The names that a field goes by when `fields` does not give one.
ALIASES = {
    "id": ("id",),
    "group": ("group",),
    "words": ("words", "tokens"),
    "tags": ("tags", "ner_tags"),
    "question": ("question",),
    "context": ("context",),
    "answers": ("answers", "answer"),
    "answer_start": ("answer_start",),
    "text": ("text",),
    "text_pair": ("text_pair",),
    "label": ("label", "labels"),
}
# An answer's offset is moved this many characters at most, unless its text occurs only once.
_NEAR = 20


def names_of(name: str, fields: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(folded(fields[alias]) for alias in ALIASES[name] if alias in fields) or ALIASES[name]


@dataclass(frozen=True)
class Record:
    place: str
    values: Mapping[str, Any]
    fields: Mapping[str, str] = field(default_factory=dict)

    def mapped(self, fields: Mapping[str, str]) -> "Record":
        return replace(self, values={folded(name): value for name, value in self.values.items()}, fields=fields)

    def get(self, name: str, required: bool = True) -> Any:
        names = names_of(name, self.fields)
        present = [self.values[each] for each in names if each in self.values]
        if not present and (required or name in self.fields):
            raise SublangError(
                f'{self.place}: no field "{names[0]}" among {", ".join(self.values)}. '
                f"Rename one, or map it in the benchmark file: fields: {{{name}: YOUR_NAME}}."
            )
        return present[0] if present else None

    def string(self, name: str, value: Any) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str | int | float) or not str(value).strip():
            raise SublangError(f"{self.place}: {name} is {value!r:.40}. Fill it with text, or remove the record.")
        return whole_characters(str(value))

    def text(self, name: str) -> str:
        return self.string(name, self.get(name))

    def optional(self, name: str) -> str | None:
        value = self.get(name, required=False)
        return None if value is None or not str(value).strip() else self.string(name, value)


def check_tag(tag: Any, place: str) -> str:
    if not isinstance(tag, str) or not is_tag(tag):
        raise SublangError(
            f'{place}: tag "{tag}" is neither O nor B- or I- and a type. Write it as B-TYPE, I-TYPE or O.'
        )
    return tag


def _tagged(record: Record, number: str) -> Tagged:
    words, tags = record.get("words"), record.get("tags")
    if not (isinstance(words, list) and isinstance(tags, list) and len(words) == len(tags) > 0):
        raise SublangError(f"{record.place}: words and tags must be lists of one length, not empty. Fix the record.")
    return Tagged(
        record.optional("id") or number,
        tuple(whole_characters(word) if isinstance(word, str) else record.string("a word", word) for word in words),
        to_iob2([check_tag(tag, record.place) for tag in tags]),
        group=record.optional("group"),
    )


def _question(record: Record, number: str) -> Question:
    context, given = record.text("context"), record.get("answers")
    if isinstance(given, dict) and isinstance(given.get("text"), list):  # the hub's columns of lists
        starts = given.get("answer_start") or []
        given = [
            {"text": text, "start": starts[at] if at < len(starts) else None} for at, text in enumerate(given["text"])
        ]
    elif not isinstance(given, list | dict):
        given = [{"text": given, "start": record.optional("answer_start")}] if given not in (None, "") else []
    answers = []
    for answer in given if isinstance(given, list) else [given]:
        answer = answer if isinstance(answer, dict) else {"text": answer}
        start = answer.get("start", answer.get("answer_start"))
        if start is not None and not re.fullmatch(r"\s*-?\d+(\.0*)?\s*", str(start)):
            raise SublangError(f"{record.place}: an answer starts at {start!r}. Give a character offset, or none.")
        text = record.string("an answer", answer.get("text"))
        answers.append(Answer(text, _place(text, None if start is None else int(float(start)), context)))
    identifier = record.optional("id") or number
    return Question(
        identifier, record.text("question"), context, tuple(answers), group=record.optional("group") or context
    )


def _place(text: str, start: int | None, context: str) -> int | None:
    if start is not None and start >= 0 and context.startswith(text, start):
        return start
    found = [match.start() for match in re.finditer(f"(?={re.escape(text)})", context)]
    if not found or start is None or start < 0:
        return found[0] if found else None
    nearest = min(found, key=lambda at: abs(at - start))
    return nearest if len(found) == 1 or abs(nearest - start) <= _NEAR else None


def _labelled(record: Record, number: str) -> Labelled:
    given = record.get("label")
    labels = tuple(
        record.string("the label", label).strip() for label in (given if isinstance(given, list) else [given])
    )
    identifier = record.optional("id") or number
    return Labelled(
        identifier, record.text("text"), labels, record.optional("text_pair"), group=record.optional("group")
    )


BUILDERS: dict[Kind, Callable[[Record, str], Example]] = {"ner": _tagged, "qa": _question, "classify": _labelled}
