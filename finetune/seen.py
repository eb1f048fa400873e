"""What a kept model was trained on: hashes of its examples, and the files that they came from.

The record lies beside the model's files and is not one of them, so no export carries it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sublang.storage.artifacts import digest, read_json, write_json

SEEN_FILE, SEEN_FORMAT = "trained_on.json", 1


def text_hash(texts: Sequence[str]) -> str:
    """Case, spacing and the order of the texts make no difference. Marks do, as they tell relations apart."""
    return digest(sorted("".join(text.split()).casefold() for text in texts))


@dataclass(frozen=True)
class Seen:
    hashes: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()

    @classmethod
    def by(cls, model: Path) -> Self:
        if not (model / SEEN_FILE).is_file():
            return cls()
        stored = read_json(model / SEEN_FILE, SEEN_FORMAT)
        return cls(frozenset(stored["hashes"]), frozenset(stored["files"]))

    def holds(self, texts: Sequence[str]) -> bool:
        return bool(self.hashes) and text_hash(texts) in self.hashes

    def extended(self, examples: Iterable[Sequence[str]], files: Iterable[Path]) -> Self:
        """`examples` are each given by their texts."""
        return type(self)(
            self.hashes | set(map(text_hash, examples)), self.files | {str(path.resolve()) for path in files}
        )

    def save(self, model: Path) -> None:
        write_json(
            model / SEEN_FILE, {"format": SEEN_FORMAT, "files": sorted(self.files), "hashes": sorted(self.hashes)}
        )
