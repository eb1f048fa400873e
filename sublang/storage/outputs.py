"""Writes a result among the user's own files: whole or not at all, and with nothing left over after a kill."""

import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

from sublang.errors import SublangError
from sublang.storage.privacy import restrict

_SCRATCH = ".sublang-partial-"


@contextmanager
def new_file(path: Path, sources: Iterable[Path] = ()) -> Iterator[IO[bytes]]:
    """Yield a file to write, which becomes `path` if the block succeeds. A device or a pipe is written directly.

    It is no more readable than the `sources`, or than a file that it replaces.
    """
    if path.is_dir():
        raise SublangError(f"--out {path}: this is a folder. Give a file.")
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    (path := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
    # While it is written the file has no name, so the system frees it even after a kill.
    with tempfile.TemporaryFile(dir=path.parent) as unnamed:
        with open(unnamed.fileno(), "wb", closefd=False) as file:  # a writer may close this one
            yield file
        unnamed.seek(0)
        with scratch_in(path.parent) as scratch:
            with (scratch / path.name).open("wb") as named:
                if path.exists():
                    shutil.copymode(path, scratch / path.name)
                restrict(scratch / path.name, sources)
                shutil.copyfileobj(unnamed, named)
            (scratch / path.name).replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` if the block succeeds. Nothing of the user's is replaced."""
    target = path.resolve()
    remove_abandoned(target.parent)
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise SublangError(f"--out {path}: something is there already. Remove it, or give a new folder.")
    with scratch_in(target.parent) as scratch:
        (partial := scratch / target.name).mkdir()
        yield partial
        partial.replace(target)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder in `folder`, and remove it afterwards. After a kill, the next job here removes it.

    A lock file beside it marks it as sublang's, and is held for as long as its job lives.
    """
    folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned(folder)
    lock = folder / f"{_SCRATCH}{uuid.uuid4().hex}.lock"
    with FileLock(lock):
        try:
            lock.with_suffix("").mkdir(0o700)
            yield lock.with_suffix("")
        finally:
            _remove_scratch(lock)


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch folders that killed jobs left in `folder`."""
    for lock in folder.glob(f"{_SCRATCH}{'[0-9a-f]' * 32}.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):  # its job may be alive, or another user's
            _remove_scratch(lock)


def _remove_scratch(lock: Path) -> None:
    shutil.rmtree(scratch := lock.with_suffix(""), ignore_errors=True)
    if not scratch.exists():
        lock.unlink(missing_ok=True)
