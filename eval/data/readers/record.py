"""One raw record, in whatever format it came, and checked access to its fields."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sublang.errors import SublangError
from sublang.eval.data.readers.cells import is_shortened, parse_cell
from sublang.eval.data.readers.reading import Reading
from sublang.inputs.files import replace_surrogates
from sublang.inputs.rows import Row, normalise_name

# The field in which a sentence read from columns has the place of each of its words.
WORD_PLACES = "(word_places)"
# The field in which it has the tags of further columns, whose entities overlap those of `tags`.
TAG_LAYERS = "(tag_layers)"


@dataclass(frozen=True)
class Record:
    place: str
    values: Mapping[str, Any]  # by folded name
    reading: Reading
    notes: Counter[str]  # gains whatever is repaired or left out
    number: int | None = None  # its place among the records as they were read, from 0, which stands in for an id

    @property
    def columns(self) -> list[str]:
        """The names of the file's own columns. Those that a reader adds are in brackets."""
        return [name for name in self.values if not name.startswith("(")]

    def column(self, name: str) -> str | None:
        """Returns the name of the column that holds a field, if the record has one."""
        return next((each for each in self.reading.names(name) if each in self.values), None)

    def get(self, name: str, required: bool = True) -> Any:
        """Returns a field's raw value, or a list of values if it is mapped to several columns."""
        mapped, column = self.reading.mapped(name), self.column(name)
        absent = [each for each in mapped if each not in self.values]
        if absent or (column is None and required):
            raise SublangError(
                f'{self.place}: no field "{(absent or self.reading.names(name))[0]}" among {", ".join(self.columns)}. '
                f"Rename one, or map it in the benchmark file: fields: {{{name}: YOUR_NAME}}."
            )
        if len(mapped) > 1:
            return [self.values[each] for each in mapped]
        value = None if column is None else self.values[column]
        return value

    def string(self, name: str, value: Any) -> str:
        """Returns `value` as text, and refuses one that is blank or nested. `name` is for the message."""
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str | int | float) or is_blank(value):
            raise SublangError(f"{self.place}: {name} is {value!r:.40}. Fill it with text, or remove the record.")
        return replace_surrogates(str(value))

    def text(self, name: str) -> str:
        """Returns a required field as text. A list of paragraphs is joined."""
        value = self.get(name)
        if isinstance(value, list) and not is_blank(value):
            return "\n\n".join(self.string(name, part) for part in value if not is_blank(part))
        return self.string(name, value)

    def optional(self, name: str) -> str | None:
        """Returns a field as text, or None if it is missing or blank."""
        return None if is_blank(self.get(name, required=False)) else self.text(name)

    def unpacked(self, cell: Any) -> Any:
        """Parses a list or an object that was written into a table's cell. Any other value is left as it is."""
        value, by_numpy = parse_cell(cell)
        if by_numpy and is_shortened(value):
            raise SublangError(
                f"{self.place}: numpy wrote ... for the middle of a long list. Save the table as JSON Lines or Parquet."
            )
        return value

    def relabelled(self, label: str) -> str | None:
        if (new := self.reading.relabel.get(label, label)) is None:
            self.notes["labels_left_out"] += 1
        return new


def as_records(rows: Iterable[Row], reading: Reading, notes: Counter[str]) -> Iterator[Record]:
    for row in rows:
        yield Record(row.place, {normalise_name(name): value for name, value in row.values.items()}, reading, notes)


def is_blank(value: Any) -> bool:
    """Whether a value is missing or empty. pandas writes a missing one as NaN, which differs from itself."""
    return (
        all(map(is_blank, value))
        if isinstance(value, list)
        else value is None or value != value or not str(value).strip()
    )
