"""`sublang predict`: a task model applied to a user's own documents."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from sublang.finetune.extraction import Extractor
from sublang.models import find_model
from sublang.stages.inspection import read_records

_CHARACTERS = 200_000  # read at once: enough to sort by length, and little to hold


def predict(model: str, file: str, assignments: Sequence[str], notes: Counter[str]) -> Iterator[dict[str, Any]]:
    """A record for each document, in order. `notes` gains whatever reading guessed or left out."""
    extract = Extractor(find_model(model))
    for documents in _in_bunches(read_records(file, "corpus", assignments, notes)):
        for document, entities in zip(documents, extract([each["text"] for each in documents]), strict=True):
            yield {"id": document["id"], "entities": [asdict(entity) for entity in entities]}


def _in_bunches(documents: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    bunch, characters = [], 0
    for document in documents:
        bunch.append(document)
        characters += len(document["text"]) + 1
        if characters >= _CHARACTERS:
            yield bunch
            bunch, characters = [], 0
    yield bunch
