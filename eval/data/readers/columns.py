"""Finds the word and its tag in CoNLL columns that have no header.

The word comes first, after any columns that only count. The tag comes last, before any that hold nested entities.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sublang.errors import SublangError
from sublang.eval.data.readers.reading import Reading
from sublang.eval.data.tags import is_tag, to_spans
from sublang.inputs.delimited import Cells

_NUMBER = re.compile(r"\d{1,9}([-.,]\d+)?(E\+\d\d)?")
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"}


@dataclass(frozen=True)
class Columns:
    """The index of each column that is read."""

    word: int = 0
    tag: int = -1
    sentence: int | None = None  # its value changes with the sentence
    group: int | None = None
    counter: int | None = None  # it numbers the words of each sentence
    first_number: str = "1"
    inner: tuple[int, ...] = ()  # tags of entities within those of `tag`
    layers: tuple[int, ...] = ()  # tags that are read as well, where entities may overlap
    named: bool = False  # by a header

    @property
    def width(self) -> int:
        """The number of cells that a word's row needs."""
        return 1 + max(self.word + (self.tag == -1), self.tag, *self.inner, *self.layers)

    def prepared(self, cells: list[str]) -> list[str]:
        """With no header to go by, empty cells beside a word and its tag are padding."""
        if self.named:
            return cells
        filled = [cell for cell in cells if cell]
        if self.tag == -1 and not self.word:
            return filled if len(filled) > 1 or any(cells[:1]) else []
        return cells if any(cells[: self.word + 1]) else []

    def restarts(self, cells: list[str]) -> bool:
        return self.counter is not None and bool(cells) and cells[self.counter] == self.first_number


def is_comment(cells: list[str], columns: Columns) -> bool:
    """Whether a row before a sentence is a comment. "#" is a word where it has a tag."""
    if not columns.named and cells and cells[0].startswith("#"):
        is_keyed = len(cells) > 3 and cells[0] == "#" and cells[2] == "="  # as in `# text = Vitamin B`
        if is_keyed or (columns.word and not _NUMBER.fullmatch(cells[0][1:])):
            return True
    is_tagged = len(cells) > max(1, columns.tag) and is_tag(cells[columns.tag])
    return len(cells) > columns.word and cells[columns.word].startswith("#") and not is_tagged


def unnamed_columns(head: Sequence[Cells], reading: Reading, path: str) -> Columns:
    """Works out the columns from a file's first rows. `fields` may give them as numbers from 1."""
    words, tags = (_given(reading, name, path) for name in ("words", "tags"))
    table = [_trimmed(cells) for _, cells in head if not (cells and cells[0].startswith(("#", "-DOCSTART-")))]
    table = [cells for cells in table if len(cells) > 1 or not any(cells)]
    body = [cells for cells in table if cells and any(cells[:-1])]
    widths = Counter(map(len, body))
    width = max(sorted(widths), key=widths.__getitem__, default=0)
    body = [cells for cells in body if len(cells) >= width]  # a row that lacks a column is refused later
    counted = 0
    while len(body) > 1 and counted < width - 2 and _only_counts([cells[counted] for cells in body]):
        counted += 1
    word, inner = words[0] if words else counted, tuple[int, ...]()
    if not tags and width > word + 2 and all(len(cells) == width for cells in body):
        if reading.keeps_overlaps:
            tags = _layers(body, word)
        if not tags:
            tags, inner = _outer_tags(body, word, path)
    numbers = {at: [int(each[at]) for each in body if each[at].isdecimal()] for at in range(min(counted, word))}
    counter = next((at for at, own in numbers.items() if _numbers_words(own)), None)
    sentence = max((at for at, own in numbers.items() if _numbers_sentences(own)), default=None)
    return Columns(
        word,
        tags[0] if tags else -1,
        sentence if counter is None and all(table[:-1]) else None,
        counter=counter,
        first_number="1" if counter is None else str(min(numbers[counter])),
        inner=inner,
        layers=tuple(tags[1:]) if reading.keeps_overlaps else (),
    )


def _given(reading: Reading, name: str, path: str) -> list[int]:
    numbers = [int(each) - 1 for each in reading.mapped(name) if each.isdecimal()]
    if -1 in numbers:
        raise SublangError(f"{path}: fields.{name} is 0, and columns are numbered from 1. Add 1 to it.")
    return numbers


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at for at, cell in enumerate(cells, 1) if cell), default=0)]


def _only_counts(column: Sequence[str]) -> bool:
    """One slip in the numbering does not make words of the numbers."""
    return sum(bool(_NUMBER.fullmatch(each)) for each in column) >= 0.95 * len(column)


def _numbers_words(numbers: Sequence[int]) -> bool:
    start = min(numbers, default=2)
    steps = [later - earlier for earlier, later in pairwise(numbers) if later != start]
    return start < 2 and bool(steps) and set(steps) == {1}


def _numbers_sentences(numbers: Sequence[int]) -> bool:
    return any(earlier == later for earlier, later in pairwise(numbers))


def _first_layer(body: Sequence[list[str]], word: int, fits: Callable[[Iterator[bool]], bool]) -> int:
    """Returns the first of the last columns in which each entity overlaps one of the column before.

    `fits` says how many of an entity's words must lie in such a one: `all` or `any`. Phrases before the entities, as
    in CoNLL-2003, and gold tags before predicted ones are no layers.
    """
    tag = len(body[0]) - 1
    while tag - 1 > word and all(is_tag(each) for cells in body for each in cells[tag - 1 : tag + 1]):
        before, own = (set(to_spans([cells[at] for cells in body])) for at in (tag - 1, tag))
        covered = {at for start, stop, _ in before for at in range(start, stop)}
        overlaps = all(fits(at in covered for at in range(start, stop)) for start, stop, _ in own)
        if any(kind in _PHRASES for *_, kind in before) or before & own or not overlaps:
            break
        if before and {span[:2] for span in before} == {span[:2] for span in own}:  # coarse types, then fine ones
            break
        tag -= 1
    return tag


def _layers(body: Sequence[list[str]], word: int) -> list[int]:
    """Returns the columns of overlapping entities, whether the outer come first or the inner, as in GENIA."""
    found = list(range(_first_layer(body, word, any), len(body[0])))
    return found if len(found) > 1 else []


def _outer_tags(body: Sequence[list[str]], word: int, path: str) -> tuple[list[int], tuple[int, ...]]:
    """Returns the column of the outermost entities and those nested in it, or nothing if it is the last."""
    last, tag = len(body[0]) - 1, _first_layer(body, word, all)
    if tag == last or not any(cells[tag] != "O" for cells in body):
        return [], ()
    if all(each == "O" for cells in body for each in cells[tag + 1 :]):
        raise SublangError(
            f"{path}: its last column has only O, and column {tag + 1} has entities. "
            f"Say which holds the tags: fields: {{tags: {tag + 1}}}. For layers of entities, set kind: nested."
        )
    return [tag], tuple(range(tag + 1, last + 1))
