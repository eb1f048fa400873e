"""Checks labelled data for what would make a score mislead, before hours are spent on it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from sublang.eval.data.readers.standoff import OVERLAPPING
from sublang.eval.kind import Kind

RARE = 10  # a label with fewer training examples is seldom learnt
_SERIOUS = 0.05  # the share of examples or entities from which a fault moves a score
_SEPARATORS = ";|#,"
_NAMED = 5  # labels or ids in a warning

BySplit = Mapping[str, Sequence[Any]]  # the first is the training set


@dataclass(frozen=True)
class DataCheck:
    """What is known of labelled data without a model. It holds ids and labels, and none of the text."""

    sizes: dict[str, int]
    labels_by_split: dict[str, dict[str, int]]
    rare_labels: dict[str, int]  # their counts in training
    conflicting_labels: list[list[str]]  # for each text that is labelled in several ways, its examples
    shared_text: dict[str, int]  # by pair of splits, the examples of the second whose text is in the first
    entities_that_cut_words: int
    overlapping_entities_left_out: int = 0

    def record(self) -> dict[str, Any]:
        """Returns the findings as `sublang inspect` prints them."""
        found = {name: value for name, value in vars(self).items() if name not in ("sizes", OVERLAPPING)}
        return found | {
            "conflicting_labels": self.conflicting_labels[:20],
            "texts_with_conflicts": len(self.conflicting_labels),
        }

    def warnings(self) -> Iterator[str]:
        """Yields the findings that are serious, each with its remedy."""
        training, *_ = self.labels_by_split.values()
        if separator := label_separator(training):
            yield f'its labels seem to be joined by "{separator}". If so, set label_separator: "{separator}".'
        elif len(self.rare_labels) > max(len(training) / 2, 10):
            yield (
                f"{len(self.rare_labels):,} of its {len(training):,} labels have under {RARE} training examples. "
                "Check that the right column is the label, or merge labels with `relabel`."
            )
        elif self.rare_labels:
            yield (
                f"labels with under {RARE} training examples are seldom learnt: "
                f"{_some([f'{label} ({count})' for label, count in self.rare_labels.items()])}. "
                "Label more of them, or merge them with `relabel`."
            )
        if sum(map(len, self.conflicting_labels)) >= _SERIOUS * sum(self.sizes.values()):
            yield (
                f"{len(self.conflicting_labels):,} texts are labelled in different ways, such as the examples "
                f"{_some(self.conflicting_labels[0])}. Settle each, or give a text all its labels in one record."
            )
        for pair, count in self.shared_text.items():
            first, second = pair.split(" and ")
            if count >= _SERIOUS * self.sizes[second]:
                yield (
                    f"{count:,} of its {self.sizes[second]:,} {second} examples are also in {first}, which flatters "
                    "the score. Remove the copies, or give them one `group`."
                )
        entities = sum(sum(own.values()) for own in self.labels_by_split.values())
        if self.entities_that_cut_words >= max(_SERIOUS * entities, 1):
            yield (
                f"{self.entities_that_cut_words:,} words are cut by the start or end of an entity, where `predict` "
                "cannot cut them. Check the offsets with `sublang inspect --records`."
            )
        if self.overlapping_entities_left_out >= max(_SERIOUS * entities, 1):
            yield (
                f"{self.overlapping_entities_left_out:,} entities overlap a longer one, so tags cannot hold them. "
                "To train on them and score them too, set kind: nested."
            )


def check_data(kind: Kind, splits: BySplit, notes: Mapping[str, int]) -> DataCheck:
    """`notes` are the counts from reading."""
    counts = {name: Counter(label for each in own for label in each.classes) for name, own in splits.items()}
    training, *_ = counts.values()
    texts = {name: [example.plain_texts for example in own] for name, own in splits.items()}
    answers: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name, own in splits.items():
        for example, text in zip(own, texts[name], strict=True):
            answers[text][f"{name} {example.id}" if len(splits) > 1 else example.id] = repr(kind.gold(example))
    known = {name: set(own) for name, own in texts.items()}
    return DataCheck(
        sizes={name: len(own) for name, own in splits.items()},
        labels_by_split={name: dict(own.most_common()) for name, own in counts.items()},
        rare_labels={each: training[each] for each in sorted(set().union(*counts.values())) if training[each] < RARE},
        conflicting_labels=[list(own) for own in answers.values() if len(set(own.values())) > 1],
        shared_text={
            f"{one} and {other}": sum(each in known[one] for each in texts[other])
            for one, other in combinations(splits, 2)
        },
        entities_that_cut_words=notes.get("words_cut_at_an_entity", 0),
        overlapping_entities_left_out=notes.get(OVERLAPPING, 0),
    )


def label_separator(labels: Mapping[str, int]) -> str | None:
    """Returns the mark that seems to join several labels in a cell, given each cell's count.

    A name such as "Terms, general" has a mark too, but its parts are in no other label.
    """
    for mark in _SEPARATORS:
        cells = [[part.strip() for part in label.split(mark)] for label in labels]
        uses = Counter(part for own in cells for part in set(own))
        joined = [own for own in cells if len(own) > 1]
        if joined and sum(all(part and uses[part] > 1 for part in own) for own in joined) > len(joined) / 2:
            return mark
    return None


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
