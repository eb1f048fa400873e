"""Checkpoints: written under a temporary name and with checksums, so that only a whole one is ever resumed."""

import shutil
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from sublang import console
from sublang.artifacts import fingerprint, flush_folder, read_json, write_json
from sublang.errors import NewerFormat, SublangError, first_line
from sublang.pretrain.engine import Engine
from sublang.pretrain.world import World

CHECKPOINT_FORMAT = 1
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
    """Oldest first, and without those that were found damaged."""
    return sorted(folder.glob("step-" + "[0-9]" * 9))


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    world: World
    kept: int

    def latest(self) -> Path | None:
        """The last whole one. Those after it are set aside."""
        if not self.world.is_main:
            return self.folder / name if (name := self.world.hear()) else None
        shutil.rmtree(self.folder / _SCRATCH, ignore_errors=True)
        saved = saved_in(self.folder)
        while saved and (problem := _damage(path := saved[-1])):
            names = (path.with_name(f"{path.name}.damaged{number or ''}") for number in count())
            aside = saved.pop().rename(next(name for name in names if not name.exists()))
            instead = f"{saved[-1].name} is tried instead" if saved else "there is none before it, so training restarts"
            console.warn(f"{path} is damaged ({problem}). It is kept as {aside.name}; {instead}.")
        self.world.tell(saved[-1].name if saved else "")
        return saved[-1] if saved else None

    def save(self, engine: Engine, position: Position) -> None:
        partial = self.folder / _SCRATCH
        try:
            engine.save(partial)
            flush_folder(partial)
            self.world.barrier()
            if self.world.is_main:
                state = {"ranks": self.world.size, "position": asdict(position), "files": _checksums(partial)}
                write_json(partial / _STATE, {"format": CHECKPOINT_FORMAT, **state})
                partial.rename(self.folder / f"step-{position.step:09}")
        except Exception:
            shutil.rmtree(partial, ignore_errors=True)  # on a full disk, this leaves room to say so
            raise
        self.prune()
        self.world.barrier()

    def prune(self) -> None:
        for old in saved_in(self.folder)[: -self.kept or None] if self.world.is_main else ():
            # Renamed first, so that a kill leaves no half-deleted one to be taken for damage.
            shutil.rmtree(old.rename(self.folder / _SCRATCH))

    def restore(self, engine: Engine, path: Path) -> Position:
        state = read_json(path / _STATE, CHECKPOINT_FORMAT)
        console.note(f"pretrain: resuming after step {state['position']['step']}")
        try:
            if state["ranks"] == self.world.size or not engine.is_sharded:
                engine.load(path)
            else:
                console.note(f"pretrain: converting the checkpoint from {state['ranks']} to {self.world.size} ranks")
                self._load_converted(engine, path)
        except Exception as error:  # unpickling can raise anything
            raise SublangError(
                f"{path}: it is whole, but cannot be loaded ({first_line(error)}). Resume on {state['ranks']} ranks, "
                "with the settings and the versions that saved it."
            ) from None
        return Position(**state["position"])

    def _load_converted(self, engine: Engine, path: Path) -> None:
        scratch = self.folder / _SCRATCH
        if self.world.is_main:
            engine.convert(path, scratch)
        self.world.barrier()
        engine.load(scratch, universal=True)
        self.world.barrier()
        if self.world.is_main:
            shutil.rmtree(scratch)
        self.world.barrier()


def _checksums(path: Path) -> dict[str, str]:
    files = sorted(each for each in path.rglob("*") if each.is_file() and each.name != _STATE)
    return {str(each.relative_to(path)): fingerprint([each]) for each in files}


def _damage(path: Path) -> str | None:
    try:
        state = read_json(path / _STATE, CHECKPOINT_FORMAT)
        expected, found = dict(state["files"]), _checksums(path)
        if path.name != f"step-{Position(**state['position']).step:09}":
            return f"{_STATE} is another step's"
    except NewerFormat:
        raise
    except (SublangError, KeyError, TypeError, ValueError):
        return f"{_STATE} cannot be read"
    wrong = next((name for name in expected if found.get(name) != expected[name]), None)
    return wrong and f"{wrong} {'has changed' if wrong in found else 'is missing'}"
