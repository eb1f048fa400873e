"""A split of a hub data set, or of a local folder laid out like one."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sublang.errors import SublangError, first_line
from sublang.eval.examples import Kind
from sublang.eval.readers.reading import Reading
from sublang.eval.readers.record import Record, is_blank
from sublang.rows import Row, folded

_MAIN_FIELD = {"ner": "words", "qa": "question", "choice": "question", "classify": "text", "retrieve": "query"}


def read_dataset(
    dataset: str, options: dict[str, Any], kind: Kind, reading: Reading, notes: Counter[str]
) -> Iterator[Record]:
    """`options` are `load_dataset`'s. Numbered classes get their names, except where they point at a choice."""
    import datasets

    try:
        table = datasets.load_dataset(dataset, **options)
    except Exception as error:  # datasets passes on whatever its file systems and parsers raise
        remedy = (
            "It is made by a script, which is never run" if "script" in str(error) else "Check its name and the network"
        )
        raise SublangError(
            f"dataset: {dataset} could not be read ({first_line(error):.200}). "
            f"{remedy}, or save its splits as files and give those as train and test."
        ) from None
    classes = {name: getattr(feature, "feature", feature) for name, feature in table.features.items()}
    names = {name: each.names for name, each in classes.items() if hasattr(each, "names") and kind != "choice"}
    for number, values in enumerate(table, 1):
        row = Row(f"{dataset}, {options['split']} row {number}", str(number), values)
        for column, known in names.items():
            given = values[column]
            if given == -1:
                raise SublangError(
                    f"{row.place}: its {column} is hidden. Use a split with labels, as in test: validation."
                )
            values[column] = (
                [known[at] for at in given] if isinstance(given, list) else given if given is None else known[given]
            )
        record = Record(row.place, {folded(name): value for name, value in values.items()}, reading, notes)
        if record.column(_MAIN_FIELD[kind]) and is_blank(record.get(_MAIN_FIELD[kind])):
            notes["empty_rows_left_out"] += 1  # a user cannot mend these
        else:
            yield record
