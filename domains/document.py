"""The record that flows from readers to the token store."""

from dataclasses import dataclass

DELETION = "deletion"


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    # A later document with the same key replaces this one, as in PubMed's update files.
    key: str | None = None
    # Why it has no text, which becomes its reason for being dropped. DELETION marks a notice that `key` is withdrawn.
    fault: str | None = None
