"""Trains and applies a classifier, of one label or several. `classify` reads and scores its examples."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sublang.config.finetuning import Finetune
from sublang.encoder.row import Row
from sublang.errors import SublangError
from sublang.eval.data.readers.record import Record
from sublang.eval.data.segmentation import trimmed
from sublang.eval.scoring.cutoff_curves import Offer
from sublang.eval.scoring.metrics import Scoring, official_score
from sublang.finetune.predictions import Input, Prediction, ranked_scores, span_of
from sublang.finetune.tasks.cutoffs import best_cutoff, given_cutoffs, own_cutoff
from sublang.finetune.tasks.relations import has_marks, marked_text, rows_read_at_marks
from sublang.finetune.tasks.task import Item, Model, Outputs, Task, TextTask, Unlabelled, balanced
from sublang.finetune.tasks.teachable import Teachable

if TYPE_CHECKING:
    import torch

_RARE_SHARE = 0.25  # of two labels, one that has at most this share of dev gets a cut-off
_OWN_CUTOFF = 30  # dev examples that a label needs for a cut-off of its own


class Classification(TextTask, Teachable):
    """Predicts one label, from the mean of the logits over the text's windows."""

    reads_segments = has_spans = True
    calibration = "scale"
    kept_floors = ("TF-IDF", "majority")
    read_at = "first"  # or "marks" or "mean", which take a token-classification head and average its logits
    cutoffs: Mapping[str, float] = {}  # by label; a label is given if its probability is above that
    _fits_cutoffs = False
    _given_cutoffs: Mapping[str, float] = {}

    @classmethod
    def variant(cls, scoring: Scoring) -> type[Task]:
        return MultiLabel if scoring.multilabel else cls

    @property
    def card_labels(self) -> Sequence[str]:
        return self.labels

    @property
    def card_note(self) -> str:
        places = {"marks": "at the first token and at the first token of `<<` and of `[[`", "mean": "of all tokens"}
        notes = [
            f"It has a token-classification head: average the logits {places[each]}."
            for each in places
            if each == self.read_at
        ]
        if self.cutoffs:
            notes.append("A label is given when its probability is above its entry under `cutoffs` in sublang.json.")
        return "\n".join(notes)

    def configure(self, settings: Finetune) -> None:
        by_default = "marks" if self.layout.reads == "relation" else "first"
        self._read_at(by_default if settings.read_at == "auto" else settings.read_at)
        self._fits_cutoffs = settings.calibrate

    def _read_at(self, place: str) -> None:
        self.read_at, self.head = place, "sequence" if place == "first" else "token"

    def rows(self, texts: Sequence[tuple[str, str | None]]) -> list[tuple[Row, ...]]:
        if self.read_at == "marks":
            return rows_read_at_marks(self.vocabulary, self.max_length, [text for text, _ in texts])
        found = super().rows(texts)
        if self.read_at == "mean":
            return [tuple(replace(row, read=np.arange(len(row.ids))) for row in own) for own in found]
        return found

    def find_labels(self, train: Sequence[Any]) -> list[str]:
        labels = sorted({label for example in train for label in example.labels})
        if len(labels) < 2 and not self.scoring.multilabel:
            raise SublangError(f'every training example is labelled "{labels[0]}". Add examples of another label.')
        return labels

    def targets(self, example: Any) -> np.ndarray | None:
        return np.array([self.label_ids[example.labels[0]]]) if example.labels[0] in self.label_ids else None

    def class_weights(self, targets: np.ndarray) -> np.ndarray:
        return balanced(targets, len(self.labels))

    def loss(self, logits: torch.Tensor, items: Sequence[Item], targets: torch.Tensor) -> torch.Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(self.pooled(logits, items), targets, self.weights, reduction="sum")

    def decode(self, example: Any, outputs: Outputs) -> Any:
        return self._named(self.probabilities(outputs))

    def _named(self, probabilities: np.ndarray) -> Any:
        return self.labels[self.chosen(probabilities)[0]]

    def confidence(self, example: Any, outputs: Outputs) -> dict[str, float]:
        return ranked_scores(self.labels, self.probabilities(outputs))

    def offered(self, example: Any, outputs: Outputs) -> list[Offer]:
        return [
            (label, chance, label in example.classes) for label, chance in self.confidence(example, outputs).items()
        ]

    def probabilities(self, outputs: Outputs) -> np.ndarray:
        """Returns each label's probability."""
        from scipy.special import softmax

        ((_, logits),) = outputs
        return softmax(logits.mean(0, dtype=np.float64))

    def chosen(self, probabilities: np.ndarray) -> list[int]:
        """Returns the likeliest label that is above its cut-off, or else the likeliest of those that have none."""
        if not self.cutoffs:
            return [int(probabilities.argmax())]
        cuts = np.array([self.cutoffs.get(label, np.nan) for label in self.labels])
        return [int((probabilities + 2 * (probabilities > cuts) + np.isnan(cuts)).argmax())]

    def calibrated(self, examples: Sequence[Any], outputs: Sequence[Outputs]) -> Self:
        """Fits one cut-off for the labels that take one, by the official metric on these examples."""
        labels = [each for each in self._with_cutoffs(examples) if each not in self._given_cutoffs]
        if not (self._fits_cutoffs and labels):
            return self
        fitted, probabilities = copy.copy(self), np.array(list(map(self.probabilities, outputs)))

        def score(cutoff: float) -> float:
            fitted.cutoffs = {**dict.fromkeys(labels, cutoff), **self._given_cutoffs}
            return official_score(self.scoring, examples, list(map(fitted._named, probabilities)))

        cutoffs = dict.fromkeys(labels, best_cutoff(score))
        for label in labels if self.scoring.multilabel and self.scoring.metric == "macro_f1" else ():
            if (true := np.array([label in each.classes for each in examples])).sum() >= _OWN_CUTOFF:
                cutoffs[label] = own_cutoff(probabilities[:, self.label_ids[label]], true)
        fitted.cutoffs = {**cutoffs, **self._given_cutoffs}
        return fitted

    def _with_cutoffs(self, examples: Sequence[Any]) -> list[str]:
        """Returns the labels whose cut-off is to be fitted: the positive one, or the rare one of two."""
        counts = Counter(label for each in examples for label in each.classes)
        rare = [each for each in self.labels if len(self.labels) == 2 and counts[each] <= _RARE_SHARE * len(examples)]
        return [each for each in ([self.scoring.positive] if self.scoring.positive else rare[:1]) if counts[each]]

    def set_cutoff(self, cutoff: float | Mapping[str, float], key: str) -> None:
        unnamed = (
            self.labels if self.scoring.multilabel else [*self.cutoffs] or [*filter(None, [self.scoring.positive])]
        )
        cutoff = given_cutoffs(cutoff, self.labels, unnamed, key)
        # With one label to give, a fitted cut-off for another label would overrule the one that is asked for.
        self.cutoffs = {**(self.cutoffs if self.scoring.multilabel else {}), **cutoff}
        self._given_cutoffs, self._fits_cutoffs = dict(cutoff), self._fits_cutoffs and self.scoring.multilabel

    def decoding(self) -> dict[str, Any]:
        stored = {"read_at": self.read_at != "first" and self.read_at, "cutoffs": dict(self.cutoffs)}
        return {key: value for key, value in stored.items() if value}

    def restore(self, stored: Mapping[str, Any]) -> None:
        self._read_at(stored.get("read_at", self.read_at))
        self.cutoffs = dict(stored.get("cutoffs", self.cutoffs))

    def passages(self, document: Input) -> Iterable[Input]:
        if self.layout.reads == "text":
            return super().passages(document)
        return [document] if self.layout.reads == "pair" or has_marks(document.text) else []

    def passage_example(self, passage: Input) -> Unlabelled:
        return Unlabelled(passage.id, passage.text, passage.question)

    def soft_label(self, outputs: Outputs) -> np.ndarray:
        """Returns the probabilities, with each label's odds divided by those of its cut-off.

        Sharpening then pushes a label the way that the teacher decides. Otherwise a rare label would fade away.
        """
        cuts = np.array([self.cutoffs.get(label, 0.5) for label in self.labels])
        probabilities = self.probabilities(outputs)
        raised = probabilities * (1 - cuts) / cuts
        return (raised / (raised + 1 - probabilities if self.scoring.multilabel else raised.sum()))[None]

    @property
    def reads_task_files(self) -> bool:
        return self.layout.reads != "text"

    def read_input(self, record: Record, identifier: str) -> Input:
        return Input(identifier, marked_text(record), record.text("text_pair") if self.needs_question else None)

    def check_input(self, given: Input, place: str) -> None:
        if self.layout.reads == "relation" and not has_marks(given.text):
            raise SublangError(
                f"{place}: this model classifies a relation between two arguments. Give `head` and `tail` beside "
                "`text`, or mark them in it as << head >> and [[ tail ]]."
            )

    def predict(self, model: Model, documents: Sequence[Prediction]) -> Iterator[Prediction]:
        """Classifies each segment of a document, and pools the segments as the windows of a long text are pooled."""
        cut = self.layout.segments if self.layout.reads == "text" else trimmed
        segments = [cut(each.text) for each in documents]
        examples = [
            Unlabelled("", each.text[start:stop], each.question)
            for each, own in zip(documents, segments, strict=True)
            for start, stop in own
        ]
        outputs = model.outputs(examples)
        for document, own in zip(documents, segments, strict=True):
            if not own:
                yield document
                continue
            probabilities = np.array([self.probabilities(next(outputs)) for _ in own])
            whole = probabilities.max(0) if self.scoring.multilabel else probabilities.mean(0)
            spans = (
                span_of(document.text, stretch, self.labels[at], row[at])
                for stretch, row in zip(own, probabilities, strict=True)
                for at in self.chosen(row)
            )
            labels = tuple(self.labels[at] for at in self.chosen(whole))
            yield replace(document, spans=tuple(spans), labels=labels, scores=ranked_scores(self.labels, whole))

    @classmethod
    def output_fields(cls, prediction: Prediction) -> dict[str, Any]:
        segments = [asdict(span) for span in prediction.spans]
        return {"labels": list(prediction.labels), "scores": dict(prediction.scores), "segments": segments}

    def probe(self, text: str, question: str) -> dict[str, Any]:
        return super().probe("<< It >> and [[ they ]]. " * (self.layout.reads == "relation") + text, question)


class MultiLabel(Classification):
    """Predicts any number of labels. A label holds if any window shows it, so windows are pooled by their maximum."""

    problem_type = "multi_label_classification"
    calibration = "scale and shift"

    def targets(self, example: Any) -> np.ndarray:
        return np.array([[label in example.labels for label in self.labels]], np.int64)

    def class_weights(self, targets: np.ndarray) -> np.ndarray:
        """Returns the weight of each label's positive examples, relative to its negative ones."""
        return (len(targets) - targets.sum(0)).clip(min=1) / targets.sum(0).clip(min=1)

    def loss(self, logits: torch.Tensor, items: Sequence[Item], targets: torch.Tensor) -> torch.Tensor:
        import torch
        from torch.nn.functional import binary_cross_entropy_with_logits

        if self.read_at != "first":
            reads = [len(row.read) for item in items for row in item.rows]
            logits = torch.stack([part.mean(0) for part in logits.split(reads)])
        pooled = torch.stack([part.amax(0) for part in logits.split([len(item.rows) for item in items])])
        return binary_cross_entropy_with_logits(pooled, targets.to(pooled), pos_weight=self.weights, reduction="sum")

    def _named(self, probabilities: np.ndarray) -> list[str]:
        return [self.labels[index] for index in self.chosen(probabilities)]

    def probabilities(self, outputs: Outputs) -> np.ndarray:
        from scipy.special import expit

        ((item, logits),) = outputs
        if self.read_at != "first":
            logits = np.array(
                [each.mean(0) for each in np.split(logits, np.cumsum([len(row.read) for row in item.rows])[:-1])]
            )
        return expit(logits.max(0).astype(np.float64))

    def chosen(self, probabilities: np.ndarray) -> list[int]:
        return np.flatnonzero(probabilities > [self.cutoffs.get(label, 0.5) for label in self.labels]).tolist()

    def _with_cutoffs(self, examples: Sequence[Any]) -> list[str]:
        return self.labels if any(each.classes for each in examples) else []

    def agreed_label(self, labels: Sequence[np.ndarray]) -> np.ndarray:
        mean = np.mean(labels, 0)
        return mean**2 / (mean**2 + (1 - mean) ** 2)

    def softened(self, targets: np.ndarray) -> np.ndarray:
        return targets.astype(np.float32)
