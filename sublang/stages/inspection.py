"""What `sublang inspect` shows: a file as the stages would read it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from sublang.domains.recipe import Source, load_recipe
from sublang.domains.sources import read_source
from sublang.eval.examples import Kind
from sublang.eval.readers import read_examples


def read_records(name: str, kind: str) -> Iterator[dict[str, Any]]:
    if kind == "recipe":
        return iter([load_recipe(name).model_dump()])
    if kind == "corpus":
        return map(asdict, read_source(Source.model_validate({"path": str(Path(name).absolute())})))
    return (example.record() for example in read_examples(Path(name), cast(Kind, kind)))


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
