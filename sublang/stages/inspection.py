"""What `sublang inspect` shows: a file as the stages would read it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from sublang import console
from sublang.config import from_assignments
from sublang.domains.document import DELETION, Document
from sublang.domains.recipe import Source, load_recipe
from sublang.domains.sources import read_source
from sublang.eval.benchmark import load_benchmark
from sublang.eval.examples import Kind
from sublang.eval.readers import read_examples
from sublang.eval.readers.reading import Reading
from sublang.eval.splits import read_splits


def read_records(name: str, kind: str, assignments: Sequence[str], notes: Counter[str]) -> Iterator[dict[str, Any]]:
    """`notes` gains the formats met, and whatever was guessed or left out."""
    if kind == "recipe":
        return iter([load_recipe(name, assignments).model_dump()])
    if kind == "corpus":
        source = from_assignments(Source, assignments, path=str(Path(name).absolute()))
        return ({"id": each.id, "text": each.text} for each in _latest(read_source(source, notes), notes))
    if kind == "benchmark":
        splits = read_splits(load_benchmark(name, assignments))
        notes.update(splits.notes)
        return ({"split": split, **each.record()} for split, own in splits.by_name.items() for each in own)
    reading = from_assignments(Reading, assignments)
    return (example.record() for example in read_examples(Path(name), cast(Kind, kind), reading, notes))


def _latest(documents: Iterable[Document], notes: Counter[str]) -> Iterator[Document]:
    """Those that a later record may revise or delete come last, once it is known that none does."""
    pending: dict[str, Document] = {}
    for document in documents:
        if document.fault == "no_text_layer":
            console.warn(f"{document.id}: this PDF has no text layer, as a scan has none. Run OCR on it first.")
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
        if "split" in record:
            totals[record["split"]] += 1
        if kind == "corpus":
            totals.update(characters=len(record["text"]), empty=not record["text"].strip())
        elif "passages" in record:
            totals["passages"] += len(record["passages"])
        elif "answers" in record:
            totals["unanswerable"] += not record["answers"]
        elif "words" in record:
            totals["words"] += len(record["words"])
            labels.update(tag[2:] for tag in record["tags"] if tag.startswith("B-"))
        else:
            labels.update(record["labels"] if "labels" in record else [f"choice {record['answer']}"])
    return {"kind": kind, **totals} | ({"labels": dict(labels.most_common())} if labels else {})
