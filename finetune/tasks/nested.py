"""The kind `nested`: entities that may overlap or lie within each other. A prediction is a list of spans of words.

The head has a set of IOB2 tags for each layer of entities. The innermost are in the first layer, so a name is tagged
alike whether it stands alone or within a longer entity. On data with no overlap it is the plain tagger.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sublang.errors import SublangError
from sublang.eval.data.examples import Example
from sublang.eval.data.readers import entities
from sublang.eval.data.readers.record import Record
from sublang.eval.data.tags import Span, to_tags
from sublang.eval.kind import Fractions, score_counts
from sublang.eval.scoring.entities import EntityKind
from sublang.eval.scoring.metrics import Scoring
from sublang.finetune.tasks.ner import EntityRecognition, NerKind, Tagged
from sublang.finetune.tasks.task import Item, Outputs, balanced

if TYPE_CHECKING:
    import torch

    from sublang.config.finetuning import Finetune

MOST_LAYERS = 8


@dataclass(frozen=True)
class Spanned(Example):
    words: tuple[str, ...]
    spans: tuple[Span, ...]  # sorted

    @property
    def texts(self) -> tuple[str, ...]:
        return (" ".join(self.words),)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(kind for *_, kind in self.spans)

    @property
    def given_words(self) -> tuple[str, ...]:
        return self.words


def in_layers(spans: Iterable[Span], length: int) -> list[list[Span]]:
    """Puts each entity, shortest first, one layer above the highest that it overlaps."""
    heights, layers = np.zeros(length, int), list[list[Span]]()
    for span in sorted(spans, key=lambda each: (each[1] - each[0], each)):
        if (height := int(heights[span[0] : span[1]].max())) == len(layers):
            layers.append([])
        layers[height].append(span)
        heights[span[0] : span[1]] = height + 1
    return layers


class LayeredTagging(EntityRecognition):
    """Its outputs are named as `2:B-Gene`: the layer, counted from 1, and the tag."""

    kept_floors = ()

    @property
    def card_labels(self) -> Sequence[str]:
        return self.tags

    @property
    def card_note(self) -> str:
        return f"Each {len(self.tags)} outputs are one layer's tags, and take a softmax together. {super().card_note}"

    @cached_property
    def tags(self) -> list[str]:
        return [label.removeprefix("1:") for label in self.labels if label.startswith("1:")]

    @property
    def _depth(self) -> int:
        return len(self.labels) // len(self.tags)

    def find_labels(self, train: Sequence[Any]) -> list[str]:
        depth = max(len(in_layers(each.spans, len(each.words))) for each in train)
        tags = super().find_labels(train)
        return [f"{layer}:{tag}" for layer in range(1, min(max(depth, 1), MOST_LAYERS) + 1) for tag in tags]

    def targets(self, example: Any, counts: Counter[str]) -> np.ndarray | None:
        """Returns each word's tag in each layer, [words, layers]."""
        layers = in_layers(example.spans, len(example.words))
        counts["entities_above_the_top_layer"] += sum(map(len, layers[self._depth :]))
        tags = [to_tags(own, len(example.words)) for own in [*layers, *[[]] * self._depth][: self._depth]]
        if not all(f"1:B-{kind}" in self.label_ids for kind in example.classes):
            return None
        return np.array([[self.label_ids[f"1:{tag}"] for tag in own] for own in tags]).T

    def epoch(self, items: list[Item], settings: Finetune, random: np.random.Generator) -> list[Item]:
        """No pipeline reads layers, so only a word's first piece is trained."""
        return items

    def class_weights(self, targets: np.ndarray) -> np.ndarray:
        return balanced(targets.flatten(), len(self.tags))

    def first_bias(self, targets: np.ndarray) -> np.ndarray | None:
        weights = np.concatenate([self.class_weights(layer) for layer in targets.T])
        return -np.log(weights) if self.weights is None else None

    def loss(self, logits: torch.Tensor, items: Sequence[Item], targets: torch.Tensor) -> torch.Tensor:
        return super().loss(logits.reshape(-1, len(self.tags)), items, targets.flatten(0, 1))

    def decode(self, example: Any, outputs: Outputs) -> list[Any]:
        return [list(each[:3]) for each in self.entities(outputs)]

    def confidence(self, example: Any, outputs: Outputs) -> list[float]:
        """Returns the probability of each predicted entity."""
        return [round(each[3], 4) for each in self.entities(outputs)]

    def soft_label(self, outputs: Outputs) -> np.ndarray:
        from scipy.special import softmax

        return softmax(self._by_layer(outputs), axis=2)

    def softened(self, targets: np.ndarray) -> np.ndarray:
        return np.eye(len(self.tags), dtype=np.float32)[targets]

    def entities(self, outputs: Outputs) -> list[tuple[int, int, str, float]]:
        """An entity that two layers find is given once, with the higher probability."""
        found = sorted(each for logits in self._by_layer(outputs).swapaxes(0, 1) for each in self.entities_in(logits))
        return list({each[:3]: each for each in found}.values())

    def _by_layer(self, outputs: Outputs) -> np.ndarray:
        ((_, logits),) = outputs
        return logits.reshape(len(logits), self._depth, len(self.tags))


class NestedKind(EntityKind):
    fields = NerKind.fields
    task = LayeredTagging
    mode = "exact span and type, of every entity that overlaps another too"
    keeps_overlaps = True

    def build(self, record: Record, identifier: str) -> Spanned:
        words, spans = entities.given_words(record), entities.given_spans(record)
        if not words or not _fits(record, spans, len(words)):
            raise SublangError(
                f"{record.place}: give a tag for each of its {len(words)} words, or entities as [first word, the word "
                "after, type], counted from 0. Fix the record."
            )
        return replace(self.sentence(identifier, words, spans), group=record.optional("group"))

    def spans_of(self, prediction: Any) -> list[Span]:
        return [(start, stop, kind) for start, stop, kind in prediction]

    def as_prediction(self, spans: Iterable[Span], length: int) -> list[list[Any]]:
        return [list(each) for each in sorted(set(spans))]

    def sentence(self, identifier: str, words: tuple[str, ...], spans: Iterable[Span]) -> Spanned:
        return Spanned(identifier, words, tuple(sorted(set(spans))))

    def counts(self, example: Spanned | Tagged) -> Mapping[str, int]:
        return {**super().counts(example), "inner_entities": len(_inner(example.spans))}

    def read_prediction(self, example: Spanned, record: Record) -> list[list[Any]]:
        spans = entities.given_spans(record)
        self.check_same_sentence(example, record, _fits(record, spans, len(example.words)))
        return self.as_prediction(spans, len(example.words))

    def score(self, scoring: Scoring, examples: Sequence[Spanned], predictions: Sequence[Any]) -> Fractions:
        """Beside the metrics it gives `inner_recall`: the share found of the entities that lie within another."""
        true, found, inner = (
            {(at, span) for at, own in enumerate(side) for span in own}
            for side in (
                [each.spans for each in examples],
                map(self.spans_of, predictions),
                [_inner(each.spans) for each in examples],
            )
        )
        hits, gold, predicted = (Counter(span[2] for _, span in side) for side in (true & found, true, found))
        totals = np.array([[hits.total(), gold.total(), predicted.total()]])
        overall = {name: score_counts(name, totals) for name in self.metrics}
        by_kind = {kind: 2 * hits[kind] / (gold[kind] + predicted[kind]) for kind in sorted(gold + predicted)}
        return overall | ({"inner_recall": len(inner & found) / len(inner)} if inner else {}), by_kind


KIND = NestedKind()


def _fits(record: Record, spans: Sequence[Span], length: int) -> bool:
    if entities.has_word_spans(record):
        return all(0 <= start < stop <= length for start, stop, _ in spans)
    return len(entities.listed(record, "tags")) == length


def _inner(spans: Sequence[Span]) -> list[Span]:
    """Returns the entities that lie within a longer one."""
    found, reach, outer = [], 0, (0, 0)
    for span in sorted(spans, key=lambda each: (each[0], -each[1])):
        if span[1] > reach:
            reach, outer = span[1], span[:2]
        elif span[:2] != outer:
            found.append(span)
    return found
