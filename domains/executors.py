"""Running numbered tasks on datatrove's executors, so that finished ones are not run again."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import multiprocess
from datatrove.executor.local import LocalPipelineExecutor
from datatrove.executor.slurm import SlurmPipelineExecutor
from loguru import logger

from sublang import console
from sublang.domains.recipe import Corpus
from sublang.errors import SublangError

# datatrove logs pages for each task. Workers import this module to unpickle their step, so this holds there too.
logger.disable("datatrove")
# Set at all, this spares a warning from tokenizers whenever the executor forks.
os.environ.setdefault("TOKENIZERS_PARALLELISM", "true")
_SLURM_DEFAULTS = {"time": "8:00:00", "mem-per-cpu": "4G"}


class _Step:
    def __init__(self, work: Callable[[int], None], folder: Path, alone: bool) -> None:
        self.work, self.folder, self.alone = work, folder, alone

    def __call__(self, _: None, task: int, __: int) -> None:
        if not self.alone:
            os.environ["TOKENIZERS_PARALLELISM"] = "false"  # the other cores have tasks of their own
        try:
            self.work(task)
        except SublangError as error:
            (self.folder / f"error-{task:06}").write_text(str(error), encoding="utf-8")  # Slurm passes on no exception
            raise

    def __repr__(self) -> str:
        return self.folder.name


class _Slurm(SlurmPipelineExecutor):
    def get_sbatch_args(self, max_array: int = 1) -> dict[str, Any]:
        """datatrove insists on a partition; without one, Slurm takes its default."""
        return {name: value for name, value in super().get_sbatch_args(max_array).items() if value is not None}

    def launch_merge_stats(self) -> None:
        """A further job, to merge statistics that these steps do not keep."""


@dataclass(frozen=True)
class Executor:
    settings: Corpus
    folder: Path  # where finished tasks are marked

    def run(self, title: str, work: Callable[[int], None], tasks: int) -> None:
        """Call `work(0)` up to `work(tasks - 1)`, in any order and any process. A task must be safe to repeat."""
        folder = self.folder / title.replace(" ", "-").replace(":", "")
        (folder / "completions").mkdir(parents=True, exist_ok=True)
        for stale in folder.glob("error-*"):
            stale.unlink()

        def finished() -> int:
            return sum(1 for _ in (folder / "completions").iterdir())

        if (done := finished()) == tasks:
            return
        if done:
            console.note(f"{title}: {done:,} of {tasks:,} shards were finished before")
        ended = threading.Event()
        with console.progress(title, tasks, "shards", done) as advance:

            def watch(seen: int = done) -> None:
                while seen < tasks:
                    last = ended.wait(0.5)
                    advance((now := finished()) - seen)
                    seen = tasks if last else now

            (watcher := threading.Thread(target=watch)).start()
            try:
                if self.settings.executor == "slurm":
                    self._on_slurm(work, tasks, folder)
                else:
                    self._here(work, tasks, tasks - done, folder)
            finally:
                ended.set()
                watcher.join()
        if (done := finished()) < tasks:
            if errors := sorted(folder.glob("error-*")):
                raise SublangError(errors[0].read_text(encoding="utf-8"))
            raise SublangError(
                f"{title}: Slurm finished {done} of {tasks} shards. See its message above and {folder / 'slurm_logs'}, "
                "change corpus.slurm if need be, and run the same command to continue."
            )

    def _here(self, work: Callable[[int], None], tasks: int, left: int, folder: Path) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(self.settings.workers or cores, left)
        multiprocess.set_forkserver_preload([__name__, "sublang.domains.corpus"])
        LocalPipelineExecutor([_Step(work, folder, workers == 1)], tasks, workers, str(folder)).run()

    def _on_slurm(self, work: Callable[[int], None], tasks: int, folder: Path) -> None:
        if not shutil.which("sbatch"):
            raise SublangError("corpus.executor: slurm needs sbatch, which is not here. Use a login node, or `local`.")
        try:
            _Slurm(
                [_Step(work, folder, alone=False)],
                tasks,
                time=None,
                partition=None,
                qos=None,
                job_name=f"sublang-{folder.name}",
                workers=self.settings.workers or -1,
                env_command=f"export PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH",
                sbatch_args={**_SLURM_DEFAULTS, **self.settings.slurm, "wait": ""},
                logging_dir=str(folder),
                with_srun=False,
            ).launch_job()  # `run` would take this process for a task, if it is itself in a job array
        except subprocess.CalledProcessError:
            return  # the caller sees which tasks are unfinished
