"""Fine-tunes side by side: a process for each GPU, or for each share of the CPU's cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.queues import SimpleQueue

import torch

from sublang.encoder.device import check_ranks
from sublang.errors import SublangError


@contextmanager
def workers(ranks: int) -> Iterator[Executor]:
    """They start when first given work. They end, whatever they are doing, with the block or with this process."""
    check_ranks(ranks)
    context = multiprocessing.get_context("spawn")
    numbers, (lifeline, held) = context.SimpleQueue(), context.Pipe(duplex=False)
    for number in range(ranks):
        numbers.put(number)
    pool = ProcessPoolExecutor(ranks, context, _settle, (numbers, max(1, torch.get_num_threads() // ranks), lifeline))
    try:
        yield pool
    except BrokenProcessPool:
        raise SublangError(
            f"--ranks {ranks}: a fine-tuning process was killed, which the system does for lack of memory. "
            "Use fewer ranks; the finished fine-tunes are kept."
        ) from None
    except BaseException:
        held.close()  # or `shutdown` would wait for the fine-tunes under way
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        held.close()
        lifeline.close()


def _settle(numbers: "SimpleQueue[int]", threads: int, lifeline: Connection) -> None:
    def watch() -> None:
        lifeline.poll(None)  # nothing is ever sent, so this returns when the other end closes
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal's Ctrl-C is for the command to answer
    torch.set_num_threads(threads)
    # LOCAL_RANK picks the GPU. Several progress bars would draw over each other, so each worker prints lines.
    os.environ.update(LOCAL_RANK=str(numbers.get()), RANK="0", TTY_COMPATIBLE="0")
