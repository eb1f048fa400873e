"""`sublang predict`, `fill` and `perplexity`: a model applied to a user's own text."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from sublang.finetune.extraction import Extractor
from sublang.models import find_model
from sublang.pretrain import blanks
from sublang.pretrain.reader import MaskedReader
from sublang.stages.inspection import read_records

_CHARACTERS = 200_000  # read at once: enough to sort by length, and little to hold


def predict(model: str, file: str, assignments: Sequence[str], notes: Counter[str]) -> Iterator[dict[str, Any]]:
    """A record for each document, in order. `notes` gains whatever reading guessed or left out."""
    extract = Extractor(find_model(model))
    for documents in _in_bunches(read_records(file, "corpus", assignments, notes), _CHARACTERS):
        for document, entities in zip(documents, extract([each["text"] for each in documents]), strict=True):
            yield {"id": document["id"], "entities": [asdict(entity) for entity in entities]}


def fill(model: str, texts: Sequence[str], joint: bool, pieces: int, top: int, beam: int) -> Iterator[dict[str, Any]]:
    reader = MaskedReader(find_model(model))
    for text in texts:
        yield {"text": text, "fillings": [asdict(each) for each in blanks.fill(reader, text, joint, pieces, top, beam)]}


def perplexity(
    model: str, file: str, assignments: Sequence[str], window: int, notes: Counter[str]
) -> Iterator[dict[str, Any]]:
    reader = MaskedReader(find_model(model))
    # Scoring a token takes a whole pass, so far fewer are read at once.
    for documents in _in_bunches(read_records(file, "corpus", assignments, notes), _CHARACTERS // 50):
        scored = reader.pseudo_likelihoods([each["text"] for each in documents], window)
        for document, (tokens, total) in zip(documents, scored, strict=True):
            own = round(math.exp(-total / tokens), 4) if tokens else None
            yield {"id": document["id"], "tokens": tokens, "log_likelihood": round(total, 4), "perplexity": own}


def _in_bunches(documents: Iterable[dict[str, Any]], enough: int) -> Iterator[list[dict[str, Any]]]:
    bunch, characters = [], 0
    for document in documents:
        bunch.append(document)
        characters += len(document["text"]) + 1
        if characters >= enough:
            yield bunch
            bunch, characters = [], 0
    yield bunch
