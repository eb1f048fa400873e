"""Cleans a document's text. The steps are conservative: `5 µg/kg`, `IL-2` and `42 U.S.C. § 1983` pass unchanged."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import ftfy

from sublang.config.recipe import Clean
from sublang.domains.curation.latex import convert_latex
from sublang.domains.curation.markdown import convert_markdown
from sublang.domains.curation.pages import join_hyphens, remove_page_furniture, remove_star_pagination

# NFC and not NFKC, which would turn 10⁵ into 105.
_FTFY = ftfy.TextFixerConfig(unescape_html=True, uncurl_quotes=False, fix_character_width=False, explain=False)
# ftfy is slow, so it sees only lines with an entity, a control or combining character, a ligature, or the start of a
# UTF-8 sequence as Latin-1, Windows-1252 or Mac Roman would show it.
_SUSPECT = re.compile(
    "[&\x00-\x08\x0b\r\x0e-\x1f\x7f-\x9f\u0300-\u036f\u2028\u2029\ufb00-\ufb06\ufeff\xc2-\xf4\u221a\xac\u201a]"
    "(?:(?<=&)#?\\w+;|(?<![&\xc2-\xf4\u221a\xac\u201a])|(?<!&)[^\x00-\x7f]|(?<=[\xc2\xc3]) )"
)
_REFERENCES = re.compile(r"^[#\d. \t]*(references|bibliography|literature cited|works cited)[: \t]*$", re.I | re.M)
_APPENDIX = re.compile(r"^[#A-Z\d. \t]{0,8}(Appendix|APPENDIX|Appendices|Supplementary|Annex|ANNEX)\b", re.M)
_YEAR = re.compile(r"\b(?:19|20)\d\d[a-z]?\b")
_COPYRIGHT = re.compile(
    r"(?:^|(?<=[.)\]]) +)(?:"
    r"(?:(?:Crown )?Copyright:? ?(?:©|\([cC]\))?|©) ?(?:The Author\(?s?\)?,? )?(?:19|20)\d\d\b.{0,250}$"
    r"|(?:This article is protected by copyright\. )?All rights reserved\.?)",
    re.M,
)
_REDACTIONS = {
    "email": (re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}"), "[EMAIL]"),
    "phone": (
        re.compile(
            r"(?<![\w.+-])(?:(?:\+?1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}"
            r"|\+\d{1,3}(?=(?:[ .()-]{0,2}\d){8})(?:[ .-]?\(?\d{1,4}\)?){2,6})(?![\w-])"
        ),
        "[PHONE]",
    ),
    "record": (
        re.compile(
            r"\b(?P<label>(?i:MRN|SSN|(?:medical record|patient|hospital|NHS|account)"
            r"(?: (?:number|no\.?|id)| ?#))[:# ]+)"
            r"[A-Z]{0,3}-?\d(?:[ -]?\d){4,}\b|(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])"
        ),
        r"\g<label>[RECORD]",
    ),
}


def repair_encoding(text: str) -> str:
    if not _SUSPECT.search(text):
        return text
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join(ftfy.fix_text(line, _FTFY) if _SUSPECT.search(line) else line for line in lines)


def remove_references(text: str) -> str:
    """Remove the last reference list, up to an appendix or the end, if it cites enough years to be one."""
    if not (headings := list(_REFERENCES.finditer(text))):
        return text
    appendix = _APPENDIX.search(text, headings[-1].end())
    start, stop = headings[-1].start(), appendix.start() if appendix else len(text)
    if len(_YEAR.findall(text, start, stop)) < max(2, (stop - start) / 500):
        return text
    return (text[:start] + text[stop:]).rstrip()


def remove_copyright(text: str) -> str:
    return _COPYRIGHT.sub("", text) if "©" in text or "opyright" in text or "rights reserved" in text else text


def collapse_whitespace(text: str) -> str:
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return re.sub("\n\n\n+", "\n\n", "\n".join(lines)).strip()


def steps_of(settings: Clean) -> dict[str, Callable[[str], str]]:
    """Return the enabled steps in order. Page headers go before hyphens are joined, as a word may span two pages."""
    steps: dict[str, Callable[[str], str]] = {
        "encoding": repair_encoding,
        "markdown": convert_markdown,
        "page_furniture": remove_page_furniture,
        "star_pagination": remove_star_pagination,
        "hyphenation": join_hyphens,
        "latex": convert_latex,
        "references": remove_references,
        "copyright": remove_copyright,
        "whitespace": collapse_whitespace,
    }
    chosen = {name: step for name, step in steps.items() if getattr(settings, name)}
    return chosen | redactions(settings.redact)


def redactions(kinds: Sequence[str]) -> dict[str, Callable[[str], str]]:
    return {f"redact_{kind}": partial(_REDACTIONS[kind][0].sub, _REDACTIONS[kind][1]) for kind in kinds}


def clean(text: str, steps: dict[str, Callable[[str], str]], counts: Counter[str]) -> str:
    """Apply the steps. `counts` gains the documents that each step changed and the characters that it removed."""
    for name, step in steps.items():
        if (cleaned := step(text)) != text:
            counts.update({f"{name}_documents": 1, f"{name}_characters": len(text) - len(cleaned)})
            text = cleaned
    return text
