"""The records of each task kind."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Kind = Literal["ner", "qa", "classify"]


@dataclass(frozen=True)
class Example:
    id: str
    # Examples from one document share a group. They stay together in a split, and in a bootstrap sample.
    group: str | None = field(default=None, kw_only=True)

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "group" and value is not None}


@dataclass(frozen=True)
class Tagged(Example):
    words: tuple[str, ...]
    tags: tuple[str, ...]  # IOB2


@dataclass(frozen=True)
class Answer:
    text: str
    start: int | None  # None where the text cannot be placed in the context


@dataclass(frozen=True)
class Question(Example):
    question: str
    context: str
    answers: tuple[Answer, ...]  # none, if the context does not answer it


@dataclass(frozen=True)
class Labelled(Example):
    text: str
    labels: tuple[str, ...]
    text_pair: str | None = None
