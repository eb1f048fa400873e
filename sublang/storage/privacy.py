"""Keeps what is made from a user's files as private as they are, and this machine's paths out of what is passed on."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO
# The folders of an absolute path. One may hold spaces, and does not end in one.
_FOLDERS = re.compile(r"(?<![\w./:~<+*-])/(?:[^/\n,<>\"]*[^/\s,<>\"]/)+")
_MOST_LEVELS_UP = 2


def restrict(target: Path, sources: Iterable[Path]) -> None:
    """Close `target` to whoever cannot read all the `sources`. It is never opened further."""
    own = target.stat()

    @cache
    def allowed(path: Path, needed: int) -> int:
        """The classes that may read a file, or pass through a folder, and reach it. `needed` is the others' bit."""
        found = path.stat()
        above = allowed(path.parent, stat.S_IXOTH) if path != path.parent else _GROUP | _OTHERS
        if found.st_mode & needed:
            return above
        return above & _GROUP if found.st_mode & (needed << 3) and found.st_gid == own.st_gid else 0

    mask = _GROUP | _OTHERS
    for source in sources:
        mask &= allowed(source.resolve(), stat.S_IROTH)
    if closed := own.st_mode & (_GROUP | _OTHERS) & ~mask:
        with suppress(PermissionError):  # it is a colleague's, or on a file system that has no modes
            target.chmod(stat.S_IMODE(own.st_mode) & ~closed)


def without_absolute_paths(text: str) -> str:
    """Write each path of this machine from the working directory, or only its end if it lies far from there."""
    return _FOLDERS.sub(lambda found: _shortened(found[0]), text)


def _shortened(folders: str) -> str:
    path = Path(folders)
    real = next(folder for folder in (path, *path.parents) if os.path.isdir(folder))  # noqa: PTH112 - never raises
    if real == real.parent:
        return folders
    relative = os.path.relpath(real)
    shared = os.path.commonpath([real, Path.cwd()])
    if Path(relative).parts.count("..") > _MOST_LEVELS_UP or shared == "/":
        relative = f".../{real.name}"
    return ("" if relative == "." else f"{relative}/") + folders[len(str(real)) + 1 :]
