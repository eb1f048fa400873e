"""Cuts a split out of labelled examples. A document's examples stay together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from sublang.errors import SublangError
from sublang.eval.data.examples import Example
from sublang.eval.data.stratification import stratified
from sublang.eval.data.twins import stable_name
from sublang.storage.artifacts import digest

# By `text`, a document's side depends on nothing but itself. By `labels` or `ids`, the share is exact.
Method = Literal["text", "labels", "ids"]
DEV_SHARE = 0.1


def set_aside(name: str, examples: list[Any], split: str, share: float, method: Method) -> tuple[list[Any], list[Any]]:
    """Splits off a share of the documents, and returns the rest and that share."""
    documents = sorted({example.document for example in examples}, key=lambda document: digest([split, document]))
    if len(documents) < 2:
        raise SublangError(
            f"{name}: one training document cannot be split, nor can copies of one text. Add `{split}`, or name "
            "the column of the documents with fields.group."
        )
    size = round(len(documents) * share)
    if method == "text":
        drawn = draws(examples, split)
        documents.sort(key=drawn.__getitem__)
        size = sum(number < share for number in drawn.values())
    size = min(max(1, size), len(documents) - 1)
    aside = stratified(examples, documents, size) if method == "labels" else set(documents[:size])
    if split == "dev" or method != "ids":
        # A rare label that is left only there could not be learnt, so its documents go back to training.
        trained = labels_of(each for each in examples if each.document not in aside)
        needed = {each.document for each in examples if each.document in aside and set(each.classes) - trained}
        aside = aside - needed or _first_to_spare(examples, documents) or aside
    rest = [example for example in examples if example.document not in aside]
    return rest, [example for example in examples if example.document in aside]


def _first_to_spare(examples: Sequence[Example], documents: Sequence[str]) -> set[str]:
    """Returns the first document whose labels are all in others too, if there is one."""
    pairs = {(example.document, label) for example in examples for label in example.classes}
    holders = Counter(label for _, label in pairs)
    needed = {document for document, label in pairs if holders[label] == 1}
    return set([document for document in documents if document not in needed][:1])


def draws(examples: Sequence[Example], purpose: str) -> dict[str, float]:
    """Gives each document a fixed random number from 0 to 1, which no other document has a part in."""
    firsts = {example.document: example for example in reversed(examples)}
    return {document: int(digest([purpose, stable_name(first)]), 16) / 2**64 for document, first in firsts.items()}


def labels_of(examples: Iterable[Example]) -> set[str]:
    return {label for example in examples for label in example.classes}
