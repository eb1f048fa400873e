"""What `sublang inspect` shows: a file as the stages would read it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from sublang.domains.document import DELETION, Document
from sublang.domains.recipe import Source, load_recipe
from sublang.domains.sources import read_source
from sublang.eval.examples import Kind
from sublang.eval.readers import read_examples


def read_records(name: str, kind: str, notes: Counter[str]) -> Iterator[dict[str, Any]]:
    """`notes` gains the formats met, and whatever was guessed or left out."""
    if kind == "recipe":
        return iter([load_recipe(name).model_dump()])
    if kind == "corpus":
        documents = _latest(read_source(Source.model_validate({"path": str(Path(name).absolute())}), notes), notes)
        return ({"id": each.id, "text": each.text} for each in documents)
    return (example.record() for example in read_examples(Path(name), cast(Kind, kind)))


def _latest(documents: Iterable[Document], notes: Counter[str]) -> Iterator[Document]:
    """Those that a later record may revise or delete come last, once it is known that none does."""
    pending: dict[str, Document] = {}
    for document in documents:
        if document.key is None:
            yield document
            continue
        if pending.pop(document.key, None):
            notes["deleted" if document.fault == DELETION else "revised"] += 1
        if document.fault == DELETION:
            notes["deletion_notices"] += 1
        else:
            pending[document.key] = document
    yield from pending.values()


def summarise_records(records: Iterable[dict[str, Any]], kind: str) -> dict[str, Any]:
    if kind == "recipe":
        return next(iter(records))
    totals: Counter[str] = Counter(records=0)
    labels: Counter[str] = Counter()
    for record in records:
        totals["records"] += 1
        if kind == "corpus":
            totals.update(characters=len(record["text"]), empty=not record["text"].strip())
        elif kind == "qa":
            unplaced = sum(answer["start"] is None for answer in record["answers"])
            totals.update(unanswerable=not record["answers"], answers_not_placed=unplaced)
        elif kind == "ner":
            totals["words"] += len(record["words"])
            labels.update(tag[2:] for tag in record["tags"] if tag.startswith("B-"))
        else:
            labels.update(record["labels"])
    return {"kind": kind, **totals} | ({"labels": dict(labels.most_common())} if labels else {})
