"""Starting several ranks on this machine, through DeepSpeed's own launcher."""

import base64
import json
import os
import socket
import subprocess
import sys
from collections.abc import Sequence

from sublang.errors import SublangError


def launch(ranks: int, arguments: Sequence[str]) -> int:
    """Run `sublang.pretrain ARGUMENTS` on `ranks` ranks, and return the exit status."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    world = base64.urlsafe_b64encode(json.dumps({"localhost": _devices(ranks)}).encode()).decode()
    # This is what the `deepspeed` command starts on each node. The command itself would read a cluster's hostfile
    # and disregard CUDA_VISIBLE_DEVICES.
    command = [
        *(sys.executable, "-m", "deepspeed.launcher.launch", f"--world_info={world}", "--quiet"),
        *("--master_addr=127.0.0.1", f"--master_port={port}", "--module", "sublang.pretrain", *arguments),
    ]
    with subprocess.Popen(command, stdout=sys.__stderr__) as launcher:
        try:
            return launcher.wait()
        finally:
            launcher.terminate()  # on an interrupt; the launcher then ends its ranks


def _devices(ranks: int) -> Sequence[int | str]:
    import torch

    if not torch.cuda.is_available():
        return list(range(ranks))
    if ranks > (found := torch.cuda.device_count()):
        raise SublangError(f"--ranks {ranks}: each rank needs a GPU, and {found} are visible. Use {found} or fewer.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:ranks] if visible else list(range(ranks))
