"""CoNLL columns: the word first, its tag last, and an empty line after each sentence."""

import re
from collections.abc import Iterator

from sublang.errors import SublangError
from sublang.eval.readers.records import Record, check_tag
from sublang.eval.tags import is_tag
from sublang.files import Entry


def read_conll(entry: Entry) -> Iterator[Record]:
    path, lines = entry.place, [line for _, line in entry.lines()]
    words: list[str] = []
    tags: list[str] = []
    document, first = None, 0
    for number, line in enumerate([*lines, ""], 1):
        # Only spaces and tabs separate: a no-break or zero-width space can be a word.
        columns = re.split(r" *\t[ \t]*" if "\t" in line.strip() else " +", line.strip(" \t\n"))
        if columns[0] in ("", "-DOCSTART-"):
            if words:
                yield Record(f"{path}:{first}", {"words": words, "tags": tags, "group": document})
            words, tags = [], []
            document = f"line {number}" if columns[0] else document
        elif len(columns) > 1 and is_tag(columns[-1]):
            first = first if words else number
            words.append(columns[0])
            tags.append(columns[-1])
        elif words or not line.startswith("#"):  # "#" is a word where it has a tag, and else opens a comment
            if len(columns) < 2:
                raise SublangError(f"{path}:{number}: expected a word and a tag. Separate them with a space or a tab.")
            check_tag(columns[-1], f"{path}:{number}")
