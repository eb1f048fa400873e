"""The one way in for files that users bring: finding, decompressing and decoding them."""

import bz2
import codecs
import glob
import gzip
import io
import json
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import zstandard

from sublang import console
from sublang.errors import SublangError, first_line

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, tarfile.TarError, zipfile.BadZipFile)
_HEAD_BYTES = 1 << 16


class _Zstandard(io.RawIOBase):
    """zstandard's own reader ends quietly where a file was cut short; this one raises, as gzip's does."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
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


class _Rewound(io.RawIOBase):
    """A stream whose head was read to see what it is, from its start again. Damage in it is reported by place."""

    def __init__(self, stream: IO[bytes], place: str) -> None:
        self._stream, self._place = stream, place
        self._ahead = self.head = self._read(_HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._ahead = self._ahead[: len(buffer)] or self._read(len(buffer)), self._ahead[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)

    def _read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except DAMAGE as error:
            raise damaged(self._place, error) from None


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda stream: io.BufferedReader(_Zstandard(stream)),
}
# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


class Entry:
    """An open file or archive member, decompressed, to be read once."""

    def __init__(self, stream: IO[bytes], place: str, notes: Counter[str], encoding: str | None = None) -> None:
        self.place, self.suffix, self.notes, self._encoding = place, suffix(PurePath(place)), notes, encoding
        self._on_disk = stream if isinstance(stream, io.BufferedReader) and isinstance(stream.raw, io.FileIO) else None
        raw = _Rewound(stream, place)
        if unpack := next((how for magic, how in _DECOMPRESSORS.items() if re.match(magic, raw.head)), None):
            raw, self._on_disk = _Rewound(unpack(io.BufferedReader(raw)), place), None
        self.head, self.stream = raw.head, io.BufferedReader(raw, _HEAD_BYTES)

    @property
    def start(self) -> str:
        """The first characters, for telling formats apart."""
        return self.head.decode(self._wide_encoding() or "utf-8-sig", "replace")

    def _wide_encoding(self) -> str | None:
        if marked := next((name for mark, name in _BYTE_ORDER_MARKS.items() if self.head.startswith(mark)), None):
            return marked
        even, odd = (self.head[first:400:2].count(0) * 2 / max(len(self.head[:400]), 1) for first in (0, 1))
        return None if max(even, odd) < 0.6 or min(even, odd) > 0.1 else "utf-16-be" if even > odd else "utf-16-le"

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, with every line ending read as a newline. Those that are not UTF-8 get a guessed encoding."""
        number, known, guessed = 0, self._wide_encoding() or self._encoding, None
        text = io.TextIOWrapper(self.stream, known or "utf-8-sig", "strict" if known else "surrogateescape")
        try:
            for number, line in enumerate(text, 1):
                if not (known or line.isascii()) and _UNDECODED.search(line):
                    raw = line.encode(errors="surrogateescape")
                    if guessed is None:
                        guessed = _guess_encoding(self.head.rpartition(b"\n")[0] + b"\n" + raw)
                        self.notes[f"files_read_as_{guessed}"] += 1
                    line = raw.decode(guessed, "replace")
                yield number, line
        except UnicodeError:
            raise SublangError(
                f"{self.place}:{number + 1}: this is not {known} text. Save the file as UTF-8."
            ) from None

    def text(self) -> str:
        return "".join(line for _, line in self.lines())

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The whole content, for formats that keep their index at the end."""
        if self._on_disk:
            self._on_disk.seek(0)
            yield self._on_disk
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(self.stream, copy)
                copy.seek(0)
                yield copy


def _guess_encoding(sample: bytes) -> str:
    # A few lone accents or quotes are too little for a statistical guess, and nearly always mean Windows-1252.
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if sum(map(len, runs)) < 2 * len(runs) or len(sample) < 32:
        return "cp1252"
    import charset_normalizer

    best = charset_normalizer.from_bytes(sample).best()
    return best.encoding if best and not best.encoding.startswith("utf") else "cp1252"


@contextmanager
def open_entry(path: Path, notes: Counter[str] | None = None, encoding: str | None = None) -> Iterator[Entry]:
    """Whatever is guessed or left out is counted in `notes`; without them, it is a warning."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise SublangError(f"{path}: {error.strerror}. Give the path of a file that you can read.") from None
    with file:
        entry = Entry(file, str(path), Counter() if notes is None else notes, encoding)
        yield entry
    for note in entry.notes if notes is None else ():
        console.warn(f"{path}: not UTF-8, so {note.removeprefix('files_').replace('_', ' ', 2)}.")


def damaged(place: str, error: BaseException) -> SublangError:
    return SublangError(f"{place}: the file is damaged ({first_line(error)}). Copy or download it again.")


def suffix(path: PurePath) -> str:
    """The file's ending under any compression: `.jsonl` for `notes.JSONL.gz`."""
    return (PurePath(path.stem) if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst") else path).suffix.lower()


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


def text(path: Path) -> str:
    with open_entry(path) as entry:
        return entry.text()


def parse_json(source: str, place: Path | str, line: int = 1) -> Any:
    """Parse JSON that starts on `line` of a file."""
    try:
        return json.loads(source.rstrip())
    except json.JSONDecodeError as error:
        raise SublangError(
            f"{place}:{line + error.lineno - 1}: not valid JSON at column {error.colno} ({error.msg}). Fix the line."
        ) from None


def whole_characters(value: str) -> str:
    """Replace half surrogate pairs, which JSON can spell but neither UTF-8 nor a tokenizer takes. Offsets hold."""
    return value if value.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", value)
