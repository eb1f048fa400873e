"""Checkpoints: written under a temporary name and with checksums, so that only a whole one is ever resumed."""

import json
import re
import shutil
import uuid
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING

from sublang.errors import NewerFormat, SublangError, first_line
from sublang.runtime import console
from sublang.storage.artifacts import fingerprint, flush_file, read_json, write_json

if TYPE_CHECKING:  # so that a finished run can be cleared of checkpoints without importing torch
    from sublang.pretrain.engine.world import World
    from sublang.pretrain.engine.zero import Engine

CHECKPOINT_FORMAT = 1
HEAD_CHECKPOINTS = "head_checkpoints"  # beside checkpoints/, for the steps that train new weights alone
_STATE = "checkpoint.json"
_SCRATCH = "partial"


@dataclass(frozen=True)
class Position:
    """How far training has come. Data order, masks and dropout all follow from `step`."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    skipped_steps: int = 0
    flops: float = 0.0


def saved_in(folder: Path) -> list[Path]:
    """The checkpoints in `folder`, oldest first, without those that were found damaged."""
    return sorted(folder.glob("step-" + "[0-9]" * 9))


def prune(folder: Path, kept: int) -> None:
    """Remove all but the last `kept` checkpoints."""
    for old in saved_in(folder)[: -kept or None]:
        # Renamed first, so that a kill leaves no half-deleted one to be taken for damage.
        old.rename(folder / _scratch_name())
    _remove_scratch(folder)


def _remove_scratch(folder: Path) -> None:
    for leftover in folder.glob(f"{_SCRATCH}*"):
        shutil.rmtree(leftover, ignore_errors=True)


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    world: "World"
    kept: int

    def latest(self) -> Path | None:
        """Find the newest undamaged checkpoint. Damaged ones after it are renamed, and kept."""
        if not self.world.is_main:
            return self.folder / name if (name := self.world.broadcast()) else None
        _remove_scratch(self.folder)
        saved = saved_in(self.folder)
        while saved and (problem := _find_damage(path := saved[-1])):
            names = (path.with_name(f"{path.name}.damaged{number or ''}") for number in count())
            aside = saved.pop().rename(next(name for name in names if not name.exists()))
            instead = f"{saved[-1].name} is tried instead" if saved else "there is none before it, so training restarts"
            console.warn(f"{path} is damaged ({problem}). It is kept as {aside.name}; {instead}.")
        self.world.broadcast(saved[-1].name if saved else "")
        return saved[-1] if saved else None

    def save(self, engine: "Engine", position: Position) -> None:
        partial = self._shared_scratch()
        try:
            # Each rank vouches for its own files. The main rank's listing of a network folder may be out of date.
            own = {str(path.relative_to(partial)): _flushed_checksum(path) for path in engine.save(partial)}
            reports = self.world.gather(json.dumps(own))
            if self.world.is_main:
                files = {name: checksum for report in reports for name, checksum in json.loads(report).items()}
                if unseen := next((name for name in files if not (partial / name).is_file()), None):
                    raise SublangError(
                        f"{partial / unseen}: another rank wrote it, and rank 0 cannot see it. "
                        "Give an --out on a file system that all hosts share."
                    )
                state = {"ranks": self.world.size, "position": asdict(position), "files": files}
                write_json(partial / _STATE, {"format": CHECKPOINT_FORMAT, **state})
                partial.rename(self.folder / f"step-{position.step:09}")
        except Exception:
            if self.world.is_main:
                shutil.rmtree(partial, ignore_errors=True)  # on a full disk, this leaves room to say so
            raise
        if self.world.is_main:
            prune(self.folder, self.kept)
        self.world.barrier()

    def _shared_scratch(self) -> Path:
        return self.folder / self.world.broadcast(_scratch_name())

    def restore(self, engine: "Engine", path: Path, title: str = "pretrain") -> Position:
        state = read_json(path / _STATE, CHECKPOINT_FORMAT)
        console.note(f"{title}: resuming after step {state['position']['step']}")
        try:
            if state["ranks"] == self.world.size or not engine.is_sharded:
                engine.load(path)
            else:
                console.note(f"pretrain: converting the checkpoint from {state['ranks']} to {self.world.size} ranks")
                self._load_converted(engine, path)
        except Exception as error:  # unpickling can raise anything
            if isinstance(error, UnpicklingError):
                raise SublangError(
                    f"{path}: it cannot be loaded without running code from it. Move it away to start again."
                ) from None
            raise SublangError(
                f"{path}: it is whole, but cannot be loaded ({first_line(error)}). Resume on {state['ranks']} ranks, "
                "with the settings and the versions that saved it."
            ) from None
        return Position(**state["position"])

    def _load_converted(self, engine: "Engine", path: Path) -> None:
        scratch = self._shared_scratch()
        if self.world.is_main:
            engine.convert(path, scratch)
        self.world.barrier()
        engine.load(scratch, universal=True)
        self.world.barrier()
        if self.world.is_main:
            shutil.rmtree(scratch)
        self.world.barrier()


def _scratch_name() -> str:
    """A name that was never used. An NFS client remembers for a minute where a name led, even after a rename."""
    return f"{_SCRATCH}-{uuid.uuid4().hex}"


def _flushed_checksum(path: Path) -> str:
    flush_file(path)
    return fingerprint([path])


def _find_damage(path: Path) -> str | None:
    try:
        state = read_json(path / _STATE, CHECKPOINT_FORMAT)
        expected, ranks = dict(state["files"]), set(range(state["ranks"]))
        if path.name != f"step-{Position(**state['position']).step:09}":
            return f"{_STATE} is another step's"
    except NewerFormat:
        raise
    except (SublangError, KeyError, TypeError, ValueError):
        return f"{_STATE} cannot be read"
    if rank := _rank_without_shard(list(expected), ranks):
        return f"it lacks a shard of rank {rank}"
    for name, checksum in expected.items():
        try:
            if fingerprint([path / name]) != checksum:
                return f"{name} has changed"
        except PermissionError:  # the file may be sound
            raise
        except OSError as error:
            return f"{name} is missing" if isinstance(error, FileNotFoundError) else f"{name}: {error.strerror}"
    return None


def _rank_without_shard(names: list[str], ranks: set[int]) -> str | None:
    """Find a rank that lacks a file which the others have, such as the optimizer's state."""
    holders: dict[str, set[int]] = {}
    for shard in filter(None, (re.search(r"zero_pp_rank_(\d+)(.*)", name) for name in names)):
        holders.setdefault(shard[2], set()).add(int(shard[1]))
    return next((str(min(ranks - found)) for found in holders.values() if ranks - found), None)
