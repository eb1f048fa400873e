"""How a task's training text was cut up, so that raw documents can be cut alike.

A model that was trained on sentences scores far lower on whole abstracts, and one that only ever saw `IL-2` as one word
has learnt no tag for the `2`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from sublang.eval.data import segmentation
from sublang.eval.data.examples import Example
from sublang.eval.data.segmentation import Stretch

Unit = Literal["sentence", "paragraph", "passage", "document"]
_SAMPLE = 2000  # examples
_SINGLE_SENTENCES = 0.85  # not all: the splitter errs too, and more so on text with spaces around its punctuation
_JOINERS = "-.,/&:+'\u2019\u2010\u2013"
_TREEBANK = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
_ABBREVIATION = "a."
_THOUSANDS = "9,999"


@dataclass(frozen=True)
class Layout:
    """How the training text was segmented. It is stored with a model, so it holds none of that text."""

    unit: Unit = "passage"
    typical: int = 500  # characters; short paragraphs and sentences are joined into passages of this length
    longest: int = 1500  # a document or a paragraph up to this length stays whole
    joins: Sequence[str] = ()  # punctuation inside a word: "a-a" between letters, "9,9" between digits, and "a."
    treebank: bool = False  # brackets are spelt -LRB- and so on
    reads: Literal["text", "pair", "relation"] = "text"  # what a classifier needs

    @classmethod
    def of(cls, train: Sequence[Example]) -> Self:
        if not (examples := train[:: len(train) // _SAMPLE + 1]):
            return cls()
        texts = list({text for example in examples for text in example.bodies})
        single = np.mean([not segmentation.sentence_starts(text) for text in texts]) >= _SINGLE_SENTENCES
        typical, longest = np.quantile([len(text) for text in texts], [0.5, 0.99]) * [1, 1.5]
        tagged = [example.given_words for example in examples]
        pairs = sum(each.is_pair for each in examples) > len(examples) / 2
        relations = sum(each.is_relation for each in examples) > len(examples) / 2
        return cls(
            "sentence" if single else "passage",
            int(typical),
            int(longest),
            _joins(tagged),
            sum(words.count("-LRB-") - words.count("(") for words in tagged) > 0,
            "pair" if pairs else "relation" if relations else "text",
        )

    def segments(self, text: str) -> list[Stretch]:
        """Cuts a document as the training text was cut. Only whitespace lies between the segments."""
        if self.unit == "sentence":
            return segmentation.sentences(text)
        if self.unit == "paragraph":
            return segmentation.paragraphs(text)
        if self.unit == "document" or len(text) <= self.longest:
            return segmentation.trimmed(text)
        passages: list[Stretch] = []
        for start, stop in self._parts(text):
            if passages and passages[-1][1] - passages[-1][0] < self.typical and stop - passages[-1][0] <= self.longest:
                start = passages.pop()[0]
            passages.append((start, stop))
        return passages

    def _parts(self, text: str) -> Iterator[Stretch]:
        for start, stop in segmentation.paragraphs(text):
            inner = segmentation.sentences(text[start:stop]) if stop - start > self.longest else [(0, stop - start)]
            yield from ((start + first, start + last) for first, last in inner)

    def words(self, text: str) -> list[tuple[str, int, int]]:
        """Splits a segment into words as the training data would, each with its start and end."""
        spans: list[Stretch] = []
        glued = -1
        for start, stop in segmentation.word_spans(text):
            inside = self.joins and _junction(text[start - 1 : start], text[start:stop], text[stop : stop + 4])
            inside = "9,9" if inside == _THOUSANDS and "9,9" in self.joins else inside
            closes = _ABBREVIATION in self.joins and stop < len(text) and segmentation.is_abbreviated(text, stop)
            if spans and (start == glued or inside in self.joins or closes):
                start, glued = spans.pop()[0], stop if inside in self.joins else -1
            spans.append((start, stop))
        spelling = _TREEBANK if self.treebank else {}
        return [(spelling.get(text[start:stop], text[start:stop]), start, stop) for start, stop in spans]


def _junction(before: str, mark: str, after: str) -> str | None:
    """Names the pattern of a mark, given the character before it and the text after it."""
    if mark == "," and before.isdecimal() and re.match(r"\d{3}(?!\d)", after):
        return _THOUSANDS  # apart from other commas, or those of dates would outvote it
    if len(mark) == 1 and mark in _JOINERS and before.isalnum() and after[:1].isalnum():
        return f"9{mark}9" if (before + after[0]).isdecimal() else f"a{mark}a"
    return None


def _joins(sentences: Sequence[Sequence[str]]) -> list[str]:
    """Returns the patterns of punctuation that are more often inside a word than a word of their own."""
    votes: Counter[str | None] = Counter()
    for words in sentences:
        for word in words:
            votes.update(_junction(word[at - 1], word[at], word[at + 1 : at + 5]) for at in range(1, len(word) - 1))
        votes.subtract(_junction(a[-1:], b, c) for a, b, c in zip(words, words[1:], words[2:], strict=False))
        for word, following in pairwise(words[:-1]):
            votes[_ABBREVIATION] += segmentation.is_abbreviated(word, len(word))
            votes[_ABBREVIATION] -= following == "." and segmentation.is_abbreviated(f"{word}.", len(word) + 1)
    return sorted(junction for junction, lead in votes.items() if junction and lead > 0)
