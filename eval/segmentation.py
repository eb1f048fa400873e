"""Raw text into sentences and words, as character offsets."""

import re

_WORD = re.compile(r"\w+|[^\w\s]")
_BREAK = re.compile(r"""(?<=[.!?])["'\u201d\u2019)\]]*\s+|\s*\n\s*""")
_SHORT_FORMS = (
    "al approx art arts ca cf ch cir civ cl co corp ct dept dr eq eqs et ex fed fig figs inc jr ltd mr mrs ms no nos "
    "para pp prof pub reg ref refs rev sec sp spp st stat supp tab vol vs"
)
# A lone letter is an initial, or the end of `e.g.` or `U.S.C.`.
_ABBREVIATED = re.compile(rf"(?<![\w-])(?:[^\W\d]|{'|'.join(_SHORT_FORMS.split())})\.$", re.IGNORECASE)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Runs of letters and digits, and every other mark alone."""
    return [match.span() for match in _WORD.finditer(text)]


def sentence_starts(text: str) -> list[int]:
    """Where each sentence after the first begins. In doubt, two sentences stay together."""
    starts = []
    for match in _BREAK.finditer(text):
        following = text[match.end() : match.end() + 2].lstrip("\"'\u201c\u2018([")[:1]
        abbreviated = _ABBREVIATED.search(text[max(0, match.start() - 12) : match.start()])
        if following and (match[0].count("\n") > 1 or (following.isupper() and not abbreviated)):
            starts.append(match.end())
    return starts
