"""`sublang score`: matches another system's predictions to the gold examples, and scores them."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sublang.config.kinds import KINDS
from sublang.config.typed_yaml import Overrides, from_assignments
from sublang.errors import SublangError
from sublang.eval.data.benchmark import SHIPPED, Benchmark, load_benchmark
from sublang.eval.data.readers import read_examples, read_records
from sublang.eval.data.readers.label_studio import HEADER_MARK
from sublang.eval.data.readers.predicted import TRAINED_ON, completed
from sublang.eval.data.readers.record import Record
from sublang.eval.data.splits import read_splits, scoring_of
from sublang.eval.kind import Kind, find_kind
from sublang.eval.scoring.metrics import score
from sublang.inputs import files
from sublang.runtime import console

_PREDICTION = ("prediction", "predicted", "prediction_text")


def score_submission(gold: str, path: Path, kind: str | None, overrides: Overrides) -> dict[str, Any]:
    """Scores the predictions in `path` against `gold`, which is a task file of this `kind` or a benchmark."""
    if gold.lower().endswith((".yaml", ".yml")) or (SHIPPED / f"{gold}.yaml").is_file():
        benchmark = load_benchmark(gold, overrides)
        if kind not in (None, benchmark.kind):
            raise SublangError(f"--kind {kind}: {gold} is of kind {benchmark.kind}. Leave the flag out.")
        splits = read_splits(benchmark)
        examples, scoring, notes = splits.test, splits.scoring, Counter[str]()
    elif kind is None:
        raise SublangError(f"--kind: say what {gold} holds: one of {', '.join(KINDS)}.")
    else:
        benchmark = from_assignments(Benchmark, overrides, name="gold", kind=kind, train=gold, test=gold)
        examples = read_examples(Path(gold), kind, benchmark, notes := Counter())
        scoring = scoring_of(benchmark, examples, examples)

    their_notes: Counter[str] = Counter()
    reading = benchmark.model_copy(update={"multilabel": scoring.multilabel or None})
    own, given = find_kind(scoring.kind), _read(path, reading, {each.id for each in examples}, their_notes)
    records = list(own.interpret(completed(given, benchmark, examples)))
    if trained := {record.optional("id") for record in records if record.values.get(TRAINED_ON)}:
        examples, records = _without(trained, examples, records, path, their_notes)
    aligned = own.align(examples, records, their_notes)
    compared, predicted = aligned or (examples, _by_id(own, examples, records, path, their_notes))
    for place, found in ((gold, +notes), (path, +their_notes)):
        if found:
            console.warn(f"{place}: {console.counted(found)}.")
    scores = score(own.scoring_for(scoring, predicted), compared, predicted)
    extras = {"f1_by_label": scores.f1_by_label, "mode": own.mode}
    counts = {"examples": len(examples), "missing": their_notes["missing_predictions"]}
    return scores.overall | counts | {name: value for name, value in extras.items() if value}


def _without(
    trained: set[str | None], examples: Sequence[Any], records: list[Record], path: Path, notes: Counter[str]
) -> tuple[list[Any], list[Record]]:
    """Leaves out the examples of which `sublang predict` says that its model was trained on them."""
    kept = [example for example in examples if example.id not in trained]
    if not kept:
        raise SublangError(f"{path}: its model was trained on every example that would be scored. Score other ones.")
    notes["examples_left_out_that_the_model_was_trained_on"] += len(examples) - len(kept)
    return kept, [record for record in records if record.optional("id") not in trained]


def _read(path: Path, reading: Benchmark, ids: set[str], notes: Counter[str]) -> list[Record]:
    """Reads whole task records, records of an `id` and a `prediction`, or one JSON object from id to prediction."""
    field, plain = find_kind(reading.kind).required_fields[-1], reading.without_fields()
    answer = plain.names(field)[0]
    if path.is_file() and files.suffix(path) == ".json":
        with suppress(ValueError, RecursionError):
            if isinstance(whole := json.loads(files.text(path)), dict) and whole.keys() & ids:
                return [Record(f'{path}, id "{key}"', {"id": key, answer: whole[key]}, plain, notes) for key in whole]
    records = []
    for record in read_records(
        path, reading.kind, reading, notes, [[*_PREDICTION, *reading.names(field), HEADER_MARK]]
    ):
        if column := next((name for name in _PREDICTION if name in record.values), None):
            own_id = record.values.get(record.column("id") or "id")
            values = {"id": own_id, answer: record.values[column], TRAINED_ON: record.values.get(TRAINED_ON)}
            record = Record(record.place, values, plain, notes, record.number)
        records.append(record)
    return records


def _by_id(kind: Kind, gold: Sequence[Any], records: list[Record], path: Path, notes: Counter[str]) -> list[Any]:
    """Matches predictions to examples by id, or by order if they have no ids. A missing one counts as wrong."""
    records = kind.merge_predictions(gold, records)
    ids = [record.optional("id") if record.column("id") else None for record in records]
    if not any(ids):
        if len(records) != len(gold):
            raise SublangError(
                f"{path}: it has {len(records):,} predictions for {len(gold):,} examples, and no ids to match them by. "
                "Give one for each example, in order, or add ids."
            )
        ids = [each.id for each in gold]
    found: dict[str | None, Record] = {}
    for identifier, record in zip(ids, records, strict=True):
        if identifier is None or found.setdefault(identifier, record) is not record:
            raise SublangError(f"{record.place}: its id is missing or repeated. Give each prediction an id of its own.")
    if not (known := sum(each.id in found for each in gold)):
        raise SublangError(
            f'{path}: none of its ids, such as "{ids[0]}", is a gold one, such as "{gold[0].id}". Use those.'
        )
    notes.update(missing_predictions=len(gold) - known, predictions_with_unknown_ids_left_out=len(found) - known)
    return [
        kind.read_prediction(each, found[each.id]) if each.id in found else kind.missing_prediction(each)
        for each in gold
    ]
