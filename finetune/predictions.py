"""The records in which a task model's predictions for a user's text are returned. It imports nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sublang.config.kinds import import_kind


@dataclass(frozen=True)
class Span:
    """An entity, an answer or a classified segment. `text` is the document's `[start:end]`, in characters."""

    start: int
    end: int
    text: str
    label: str
    score: float


@dataclass(frozen=True)
class Input:
    """A document that a model is applied to."""

    id: str
    text: str
    question: str | None = None  # or the second text of a pair
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Prediction:
    """The prediction for one document, or for one question about it.

    `labels` and `scores` are a classifier's, or those of the choices.
    """

    id: str
    text: str = field(repr=False)
    kind: str
    spans: tuple[Span, ...] = ()
    labels: tuple[str, ...] = ()
    scores: Mapping[str, float] = field(default_factory=dict)
    question: str | None = None
    choices: tuple[str, ...] = ()
    trained_on: bool = field(default=False, kw_only=True)  # whether this text was among the model's labelled examples

    def record(self, with_text: bool = False) -> dict[str, Any]:
        """Returns the prediction as `sublang predict` prints it."""
        task = import_kind(self.kind).task
        given = {task.text_key: self.text} if with_text else {}
        if self.question is not None:
            given[task.question_key] = self.question
        return {"id": self.id, **given, **task.output_fields(self)} | ({"trained_on": True} if self.trained_on else {})


@dataclass(frozen=True)
class ValuePrediction(Prediction):
    """The prediction of a task that gives one value for a document, such as a number."""

    value: Any = None


def span_of(text: str, stretch: Sequence[int], label: str, score: float) -> Span:
    start, end = map(int, stretch)
    return Span(start, end, text[start:end], label, round(float(score), 4))


def answer_fields(prediction: Prediction) -> dict[str, Any]:
    """Returns the spans as `answers`, without their label, which is the same for all."""
    spans = map(asdict, prediction.spans)
    return {"answers": [{name: value for name, value in each.items() if name != "label"} for each in spans]}


def ranked_scores(names: Sequence[str], probabilities: Any) -> dict[str, float]:
    """Returns each name's probability, the highest first."""
    order = sorted(range(len(names)), key=lambda at: -probabilities[at])
    return {names[at]: round(float(probabilities[at]), 4) for at in order}
