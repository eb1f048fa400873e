"""The records of each task kind."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Kind = Literal["ner", "qa", "classify"]


@dataclass(frozen=True)
class Example(ABC):
    id: str
    # Examples from one document share a group. They stay together in a split, and in a bootstrap sample.
    group: str | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def texts(self) -> tuple[str, ...]:
        """What the model reads, without the labels."""

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "group" and value is not None}


@dataclass(frozen=True)
class Tagged(Example):
    words: tuple[str, ...]
    tags: tuple[str, ...]  # IOB2

    @property
    def texts(self) -> tuple[str, ...]:
        return (" ".join(self.words),)


@dataclass(frozen=True)
class Answer:
    text: str
    start: int | None  # None where the text cannot be placed in the context


@dataclass(frozen=True)
class Question(Example):
    question: str
    context: str
    answers: tuple[Answer, ...]  # none, if the context does not answer it

    @property
    def texts(self) -> tuple[str, ...]:
        return self.context, self.question


@dataclass(frozen=True)
class Labelled(Example):
    text: str
    labels: tuple[str, ...]
    text_pair: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,) if self.text_pair is None else (self.text, self.text_pair)
