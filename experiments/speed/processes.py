"""Processes that each run one function. They load their libraries side by side, before anything is timed."""

import importlib
import os
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil


class Processes:
    def __init__(self, context: Any, count: int, module: str) -> None:
        self._idle = []
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(module, theirs))
            process.start()
            theirs.close()
            self._idle.append((process, ours))
        for _, line in self._idle:
            line.recv()

    def run(self, work: Callable[[], Any], seconds: float) -> Any:
        """Its result, from a process of its own. Raises TimeoutError, or EOFError if it failed."""
        process, line = self._idle.pop()
        try:
            line.send(work)
            if not line.poll(seconds):
                raise TimeoutError
            return line.recv()
        finally:
            _end(process)

    def close(self) -> None:
        for process, _ in self._idle:
            _end(process)


def _serve(module: str, line: Connection) -> None:
    os.dup2(2, 1)  # standard output is for the results
    importlib.import_module(module)
    line.send("ready")
    line.send(line.recv()())


def _end(process: Any) -> None:
    with suppress(psutil.Error):
        for member in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
            member.kill()
    process.join()
