"""Works out what a file's offsets count, and converts them to indices of Python's strings.

Python counts characters, JavaScript and Java count UTF-16 units, and C and Go count bytes. A CRLF may have counted as
one or two, and may have become LF since. The evidence is the quoted text, or else the borders of words.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sublang.errors import SublangError
from sublang.eval.data.readers.offsets import Annotated, Mention, fits, is_respelt
from sublang.eval.data.readers.reading import Reading
from sublang.eval.data.segmentation import cuts_word

# The weights of a mention's faults. People often select a space too, and some entities are parts of words.
_SLOPPY, _CUT, _WRONG = 1, 2, 5
_SHIFTS = {
    (0, 1): "their ends seem to be the offsets of their last characters",
    (-1, 0): "they seem to count from 1",
    (-1, -1): "they seem to count from 1",
    (1, 1): "the texts seem to have gained a character at their starts",
}
_LAST_CODES = {"characters": (), "utf16": (0xFFFF,), "bytes": (0x7F, 0x7FF, 0xFFFF)}  # above each, one unit more


@dataclass(frozen=True)
class _Counting:
    unit: str
    line_breaks: str | int

    @property
    def keys(self) -> str:
        return f"offsets: {self.unit}, line_breaks: {self.line_breaks}"

    @property
    def note(self) -> str:
        breaks = "" if self.line_breaks == "stored" else f"_with_line_breaks_of_{self.line_breaks}"
        return f"offsets_read_as_{self.unit}{breaks}"

    def convert(self, mention: Mention, document: Annotated) -> Mention | None:
        """Returns the mention with Python's indices, or None if an offset is past the end or inside a character."""
        if (totals := _totals(document.text, self)) is None:
            return mention
        spans = []
        for span in mention.spans:
            stated, index = max((each for each in document.passages if each[0] <= span[0]), default=(0, 0))
            wanted = [int(totals[index]) + offset - stated for offset in (span if mention.has_end else span[:1] * 2)]
            if not all(0 <= each <= totals[-1] for each in wanted):
                return None
            start, stop = map(int, totals.searchsorted(wanted))
            if [totals[start], totals[stop]] != wanted:
                return None
            spans.append((start, stop if mention.has_end else start + span[1] - span[0]))
        return replace(mention, spans=spans)

    def convert_all(self, document: Annotated) -> list[Mention | None]:
        return [self.convert(mention, document) for mention in document.mentions]


@lru_cache(maxsize=16)
def _totals(text: str, counting: _Counting) -> np.ndarray | None:
    """Returns the offset of each character and of the text's end, or None if they are Python's own."""
    if (counting.unit == "characters" or text.isascii()) and (counting.line_breaks == "stored" or "\n" not in text):
        return None
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    widths = 1 + np.searchsorted(_LAST_CODES[counting.unit], codes)
    pairs = np.flatnonzero((codes[:-1] == ord("\r")) & (codes[1:] == ord("\n")))
    if counting.line_breaks != "stored":
        widths[pairs], widths[codes == ord("\n")] = 0, counting.line_breaks
    return None if (widths == 1).all() else np.append(0, widths.cumsum())


def recount(documents: Sequence[Annotated], reading: Reading, notes: Counter[str]) -> list[Annotated]:
    """Returns the documents of one file, with offsets that count characters."""
    units = [reading.offsets] if reading.offsets else list(_LAST_CODES)
    breaks: list[str | int] = [reading.line_breaks] if reading.line_breaks else ["stored", 1, 2]
    countings = [_Counting(unit, each) for each in breaks for unit in units]
    usual, recounted = _of_file(documents, countings), []
    if not reading.offsets:
        _check_shift(documents, usual, countings)
    for document in documents:
        own = _of_document(document, usual, countings)
        note = own.note if own == usual else "offsets_repaired"
        mentions = [_converted(each, document, own, notes, note) for each in document.mentions]
        recounted.append(replace(document, mentions=mentions))
    return recounted


def _of_file(documents: Sequence[Annotated], countings: list[_Counting]) -> _Counting:
    """Chooses the first counting, unless another mends most of the faults among the mentions that it moves."""
    first, *others = countings
    faults = {first: _faults(documents, first)}
    rivals = [each for each in others if each.unit == "utf16" and each.line_breaks == first.line_breaks]
    rivals = rivals if any(each.from_browser for each in documents) else []
    faults |= {each: _faults(documents, each) for each in (others if any(faults[first]) else rivals)}

    def convinces(counting: _Counting) -> bool:
        if sum(faults[counting]) > sum(faults[first]) - _CUT:
            return False
        moved = [
            a != b for each in documents for a, b in zip(*(c.convert_all(each) for c in (first, counting)), strict=True)
        ]
        before, after = (np.dot(faults[each], moved) for each in (first, counting))
        return 3 * after <= before

    best = min(filter(convinces, faults), key=lambda each: sum(faults[each]), default=first)
    for rival in rivals if best == first else faults:
        if rival != best and sum(faults[rival]) == sum(faults[best]):
            _check_agreement(documents, best, rival)
    return best


def _check_shift(documents: Sequence[Annotated], usual: _Counting, countings: list[_Counting]) -> None:
    """Refuses offsets that mostly cut words, and would not if all were moved by one."""
    unquoted = [replace(each, mentions=[own for own in each.mentions if own.text is None]) for each in documents]
    faults = _faults(unquoted, usual)
    if (cut := sum(each >= _CUT for each in faults)) < 2 or 2 * cut <= len(faults):
        return
    for (by_start, by_end), cause in _SHIFTS.items():
        shifted = [
            replace(each, mentions=[_shifted(own, by_start, by_end) for own in each.mentions]) for each in unquoted
        ]
        if any(10 * sum(map(bool, _faults(shifted, each))) <= len(faults) for each in countings):
            raise SublangError(
                f"{documents[0].place}: {cut:,} of this file's {len(faults):,} spans cut a word, since {cause}. Count "
                "from 0 and end after the last character, or set offsets: characters to take them as they are."
            )


def _shifted(mention: Mention, by_start: int, by_end: int) -> Mention:
    return replace(mention, spans=[(start + by_start, stop + by_end) for start, stop in mention.spans])


def _of_document(document: Annotated, usual: _Counting, countings: list[_Counting]) -> _Counting:
    """Files get joined, so a document may count in its own way, if its quotations or several mentions show that."""
    faults = _faults([document], usual)
    is_quoted = all(each.text is not None for each in document.mentions)
    if sum(each >= _CUT for each in faults) < (1 if is_quoted else 2):
        return usual
    best, *rivals = [each for each in countings if not any(_faults([document], each))] or [usual]
    if is_quoted:  # whatever stays open is then looked for by its quotation
        return usual if any(each.convert_all(document) != best.convert_all(document) for each in rivals) else best
    for rival in rivals:
        _check_agreement([document], best, rival)
    return best


def _faults(documents: Sequence[Annotated], counting: _Counting) -> list[int]:
    return [_fault(each, document.text) for document in documents for each in counting.convert_all(document)]


def _fault(mention: Mention | None, text: str) -> int:
    if mention is None:
        return _WRONG
    if mention.text is not None:
        parts = [text[start:stop] for start, stop in mention.spans]
        if " ".join(parts) == mention.text:
            return 0
        if fits(mention, text):  # a neighbouring space or bracket may stand in for another
            return _CUT * (re.sub(r"\W", " ", "".join(parts)) != re.sub(r"\W", " ", mention.text))
        return 0 if is_respelt(mention, text) else _WRONG
    if not fits(mention, text):
        return _WRONG
    start, stop = mention.spans[0][0], mention.spans[-1][1]
    found = text[start:stop]
    sloppy = (found != found.strip()) + ("\n" in found) + (not any(map(str.isalnum, found)))
    return _SLOPPY * sloppy + _CUT * (cuts_word(text, start) + cuts_word(text, stop))


def _check_agreement(documents: Sequence[Annotated], one: _Counting, other: _Counting) -> None:
    for document in documents:
        for pair in zip(one.convert_all(document), other.convert_all(document), strict=True):
            if pair[0] and pair[1] and pair[0] != pair[1] and pair[0].text is None:
                first, second = (document.text[slice(*each.spans[0])] for each in pair if each)
                raise SublangError(
                    f"{pair[0].place}: its offsets can be counted in two ways. They mark {first!r:.40} with "
                    f"`{one.keys}`, and {second!r:.40} with `{other.keys}`. Set the keys that are right."
                )


def _converted(mention: Mention, document: Annotated, counting: _Counting, notes: Counter[str], note: str) -> Mention:
    moved = counting.convert(mention, document)
    if mention.text is not None and _fault(moved, document.text) == _WRONG:
        return mention  # it is looked for by its quotation
    if moved is None:
        start, stop = mention.spans[0]
        raise SublangError(
            f"{mention.place}: {start} to {stop} is no part of the text with `{counting.keys}`. "
            "Fix these offsets, or set those keys."
        )
    if moved != mention:
        notes[note] += 1
    return moved
