"""Manages a run folder: records which command owns it, and locks it for one job at a time."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sublang.errors import SublangError
from sublang.storage.artifacts import read_json, write_json
from sublang.storage.privacy import restrict
from sublang.storage.versions import Versions, merge_versions

RUN_FORMAT = 1
_UNRECORDED = "versions_of_unrecorded_stages"
_DEFAULTS = "defaults"  # which release's a folder runs on; the first release did not record it
_RESULTS = (
    "finetune",
    "self_training",
    "floors",
    "results.json",
    "results.md",
    "results.csv",
    "results.tex",
    "report.html",
)
_WRITES = {
    "run": (
        "recipe.yaml",
        "corpus",
        "tokenizer",
        "tokens",
        "initial",
        "earlier",
        "pretrain",
        "model",
        "best",
        *_RESULTS,
    ),
    "sweep": ("recipe.yaml", "variants", *_RESULTS),
    "evaluate": _RESULTS,
    "finetune": ("model", *_RESULTS),
}


def check_folder(out: Path, command: str) -> None:
    """Refuse a folder in which `command` would overwrite what is not its own."""
    if out.is_file():
        raise SublangError(f"--out {out}: this is a file. Give a folder.")
    if (out / "run.json").exists():
        if (owner := read_json(out / "run.json", RUN_FORMAT)["command"]) != command:
            raise SublangError(f"--out {out}: it holds the results of `sublang {owner}`. Give another folder.")
    elif taken := [name for name in _WRITES[command] if (out / name).exists()]:
        raise SublangError(f"--out {out}: it holds a {taken[0]} that sublang did not write. Give a new folder.")


def folder_id(out: Path) -> str:
    """The id that links a claimed folder to its MLflow runs."""
    return read_json(out / "run.json", RUN_FORMAT)["id"]


def began_in_first_release(out: Path) -> bool:
    """Whether the first release made this run folder, or the one whose phase or variant it is."""
    owner = out.parents[1] if out.parent.name in ("earlier", "variants") else out
    return any(
        path.is_file() and _DEFAULTS not in read_json(path, RUN_FORMAT)
        for path in {out / "run.json", owner / "run.json"}
    )


def folder_of_run(model: Path) -> Path:
    """The run folder that a model's folder lies in, if it lies in one: as model/, or as best/BENCHMARK/."""
    parent = model.resolve().parent
    return parent.parent if parent.name == "best" and not (parent / "run.json").is_file() else parent


def versions_in(out: Path, recorded: Iterable[Versions]) -> dict[str, str]:
    """Merge the versions that stages of the claimed folder `out` recorded.

    The first release's stages recorded none. They get those that its results.json had, or else count as unknown.
    """
    otherwise = read_json(out / "run.json", RUN_FORMAT).get(_UNRECORDED, {})
    return merge_versions(each or otherwise for each in recorded)


def _write_run_file(out: Path, command: str) -> None:
    if not (path := out / "run.json").exists():
        about = {"format": RUN_FORMAT, "id": uuid.uuid4().hex, "command": command}
        write_json(path, about | {_UNRECORDED: {}, _DEFAULTS: 2})
    elif _UNRECORDED not in (stored := read_json(path, RUN_FORMAT)):
        # A folder of the first release. Its results.json is about to be replaced or shelved, so its versions move here.
        stored[_UNRECORDED] = {}
        with suppress(SublangError, KeyError):
            stored[_UNRECORDED] = read_json(out / "results.json", newest_format=1)["run"]["versions"]
        write_json(path, stored)


@contextmanager
def claim(out: Path, command: str = "run", sources: Iterable[Path] = ()) -> Iterator[None]:
    """Make `out` a run folder, and keep other jobs out of it, and users who cannot read the `sources`."""
    lock = FileLock(out / ".lock", timeout=0)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SublangError(f"{out}: another job is writing here. Wait for it, or give another --out.") from None
    except OSError as error:
        raise SublangError(f"{out}: cannot be written ({error.strerror}). Give another --out.") from None
    try:
        restrict(out, sources)
        _write_run_file(out, command)
        yield
    finally:
        lock.release()
