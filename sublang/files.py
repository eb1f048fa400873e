"""The one way in for files that users bring: finding, decompressing and decoding them."""

import bz2
import codecs
import glob
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import zstandard

from sublang.errors import SublangError, first_line


class _Zstandard(io.RawIOBase):
    """zstandard's own reader ends quietly where a file was cut short; this one raises, as gzip's does."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._frame = zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj()
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            data = (self._frame.eof and self._frame.unused_data) or self._file.read(1 << 16)
            if not data:
                if self._frame.eof:
                    return 0
                raise EOFError("the compressed data ends early")
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj()
            self._ready = memoryview(self._frame.decompress(data))
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size

    def close(self) -> None:
        self._file.close()
        super().close()


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: io.BufferedReader(_Zstandard(path)),
}
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


def suffix(path: Path) -> str:
    """The file's ending under any compression: `.jsonl` for `notes.JSONL.gz`."""
    inner = Path(path.stem) if path.suffix.lower() in DECOMPRESSORS else path
    return inner.suffix.lower()


def find(pattern: str) -> dict[str, Path]:
    """The files that a path, a folder or a glob stands for, in order, named from where the pattern starts."""
    path = Path(pattern)
    if path.is_file():
        return {path.name: path}
    # Only what does not exist is a pattern, so a folder may have brackets in its name.
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    rest = "**" if root == path else str(path.relative_to(root))
    names = set()
    for name in glob.glob(rest, root_dir=root, recursive=True):  # noqa: PTH207 - Path.glob also takes hidden files
        if (root / name).is_file():
            names.add(name)
        elif "**" not in rest:
            names.update(f"{name}/{inner}" for inner in glob.glob("**", root_dir=root / name, recursive=True))  # noqa: PTH207
    if not (found := {name: root / name for name in sorted(names) if (root / name).is_file()}):
        raise SublangError(f"{pattern}: no such file. Check the path; a glob's `**` also matches subfolders.")
    return found


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines, with every line ending read as a newline."""
    number = 0
    try:
        with DECOMPRESSORS.get(path.suffix.lower(), lambda plain: plain.open("rb"))(path) as raw:
            start = raw.peek(4)
            encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), "utf-8-sig")
            for number, line in enumerate(io.TextIOWrapper(raw, encoding, errors="surrogateescape"), 1):
                if ("\x00" in line or not line.isascii()) and _NOT_TEXT.search(line):
                    raise SublangError(f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8.")
                yield number, line
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise SublangError(f"{path}: {error.strerror}. Give the path of a file that you can read.") from None
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        raise SublangError(
            f"{path}:{number + 1}: the file is damaged ({first_line(error)}). Copy or download it again."
        ) from None


def text(path: Path) -> str:
    return "".join(line for _, line in lines(path))


def parse_json(source: str, path: Path, line: int = 1) -> Any:
    """Parse JSON that starts on `line` of `path`."""
    try:
        return json.loads(source.rstrip())
    except json.JSONDecodeError as error:
        raise SublangError(
            f"{path}:{line + error.lineno - 1}: not valid JSON at column {error.colno} ({error.msg}). Fix the line."
        ) from None


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of a JSON Lines file, with their line numbers."""
    for number, line in lines(path):
        if line.strip():
            record = parse_json(line, path, number)
            if not isinstance(record, dict):
                raise SublangError(f"{path}:{number}: expected a JSON object. Write one object on each line.")
            yield number, record


def whole_characters(value: str) -> str:
    """Replace half surrogate pairs, which JSON can spell but neither UTF-8 nor a tokenizer takes. Offsets hold."""
    return value if value.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", value)
