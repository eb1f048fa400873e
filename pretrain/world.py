"""The ranks of a job: joining them, with or without a launcher, and the few things they say to each other."""

import atexit
import itertools
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache

import torch
import torch.distributed as dist

from sublang.encoder.device import pick_device
from sublang.errors import SublangError

COLLECTIVE_TIMEOUT = timedelta(minutes=30)
# Building a corpus, which the other ranks wait for, may take far longer than any collective should.
PREPARATION_TIMEOUT = timedelta(days=7)
_LOST = re.compile(r"by peer|Broken pipe|Timed out waiting|Connection closed")  # gloo raises plain RuntimeErrors


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device
    store: dist.Store
    hosts: dist.ProcessGroup | None = None  # on GPUs, a group that talks without waiting for the device
    _messages: Iterator[int] = field(default_factory=itertools.count)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def sum(self, value: torch.Tensor | float) -> torch.Tensor:
        """The total over all ranks, left on the device."""
        if isinstance(value, torch.Tensor):
            total = value.to(self.device, torch.float64, copy=True)
        else:  # filled, because copying a number to the GPU would wait for it
            total = torch.full((), value, dtype=torch.float64, device=self.device)
        if self.size > 1:
            dist.all_reduce(total)
        return total

    def highest(self, value: int) -> int:
        found = torch.tensor(int(value))
        if self.size > 1:
            dist.all_reduce(found, dist.ReduceOp.MAX, self.hosts)
        return int(found)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Within this, losing touch with another rank is an error that says so."""
        try:
            yield
        except RuntimeError as error:
            if self.size == 1 or not (isinstance(error, dist.DistError) or _LOST.search(str(error))):
                raise
            raise SublangError(
                f"rank {self.rank} lost touch with another rank, which has died or hangs; its own output may say why. "
                "The same command resumes from the last checkpoint."
            ) from None

    def barrier(self) -> None:
        self.sum(0).item()

    def tell(self, message: str) -> None:
        """From the main rank, to the others, which `hear` it."""
        self.store.set(f"sublang/{next(self._messages)}", message)

    def hear(self) -> str:
        key = f"sublang/{next(self._messages)}"
        self.store.wait([key], PREPARATION_TIMEOUT)
        return self.store.get(key).decode()


@cache
def join() -> World:
    """Start the process group that the launcher's variables describe, or one for this process alone.

    It lasts as long as the process, because DeepSpeed keeps hold of the first group that it meets.
    """
    size = int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1
    rank, local_size = (int(os.environ["RANK"]), int(os.environ.get("LOCAL_SIZE", 1))) if size > 1 else (0, 1)
    address = os.environ.get("MASTER_ADDR", "127.0.0.1")
    if private := local_size == size or address == "localhost" or address.startswith("127."):
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ[name] = "lo0" if sys.platform == "darwin" else "lo"
    device = pick_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    elif local_size > 1 and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // local_size))
    store = dist.HashStore() if size == 1 else _meet(rank, size, address, private)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=COLLECTIVE_TIMEOUT)
    atexit.register(dist.destroy_process_group)
    hosts = dist.new_group(backend="gloo", timeout=COLLECTIVE_TIMEOUT) if backend == "nccl" and size > 1 else None
    return World(rank, size, device, store, hosts)


def _meet(rank: int, size: int, address: str, private: bool) -> dist.Store:
    port, listener = int(os.environ["MASTER_PORT"]), None
    if private and not address.startswith("127."):
        address = "127.0.0.1"
    if rank == 0 and private:
        # TCPStore listens on every interface, whatever address it is given, unless it is handed a bound socket.
        try:
            listener = socket.create_server((address, port)).detach()
        except OSError as error:
            raise SublangError(
                f"{address}:{port} cannot be opened ({error.strerror}). Give the launcher another --master_port."
            ) from None
    return dist.TCPStore(address, port, size, rank == 0, COLLECTIVE_TIMEOUT, master_listen_fd=listener)
