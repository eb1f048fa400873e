"""Checkpoints: written under a temporary name, so that any folder named `step-N` is whole."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from sublang.artifacts import read_json, write_json
from sublang.errors import SublangError, first_line
from sublang.pretrain.engine import Engine
from sublang.pretrain.world import World

CHECKPOINT_FORMAT = 1
KEPT = 2


@dataclass(frozen=True)
class Position:
    """How far training has come. Data order, masks and dropout all follow from `step`."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    world: World

    def whole(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("step-*"))

    def save(self, engine: Engine, position: Position) -> None:
        partial = self.folder / "partial"
        if self.world.is_main:
            shutil.rmtree(partial, ignore_errors=True)
        self.world.barrier()
        engine.save(partial)
        self.world.barrier()
        if self.world.is_main:
            state = {"format": CHECKPOINT_FORMAT, "ranks": self.world.size, "position": asdict(position)}
            write_json(partial / "checkpoint.json", state)
            partial.rename(self.folder / f"step-{position.step:09}")
            for old in self.whole()[:-KEPT]:
                shutil.rmtree(old)

    def restore(self, engine: Engine) -> Position:
        path = self.whole()[-1]
        state = read_json(path / "checkpoint.json", CHECKPOINT_FORMAT)
        if state["ranks"] != self.world.size:
            raise SublangError(
                f"{path}: saved by {state['ranks']} ranks, and this job has {self.world.size}. "
                f"Resume with {state['ranks']}, or move {self.folder} away to start again."
            )
        try:
            problem = None if engine.load(path) else "files are missing"
        except Exception as error:  # unpickling a damaged file can raise anything
            problem = first_line(error)
        if problem:
            raise SublangError(f"{path}: cannot be loaded ({problem}). Move it away to resume from the one before.")
        return Position(**state["position"])
