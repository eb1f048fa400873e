"""What a tracking outage and a resume cost, with a model so small that they are not lost among its steps.

Two runs train for the same time against a real `mlflow server`. During the second, the server is killed and started
again. The first is then resumed, in turn with a run that has taken one step.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import psutil
import torch
import transformers

from sublang.config.recipe import Recipe
from sublang.config.recipe_files import SHIPPED
from sublang.jobs import run as run_job
from sublang.runtime import stopping
from sublang.storage.artifacts import read_log


def serve(folder: Path, port: int) -> psutil.Popen:
    flags = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--artifacts-destination", str(folder)]
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db", *flags]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen(command, env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}, **quiet)
    while server.poll() is None:
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
            return server
        time.sleep(0.2)
    raise SystemExit("mlflow server did not start")


def kill(server: psutil.Popen) -> None:
    for process in (*server.children(recursive=True), server):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()


def save_small_model(folder: Path) -> None:
    letters = "abcdefghijklmnopqrstuvwxyz"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{each}" for each in letters)]
    transformers.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)


def train(out: Path, seconds: float) -> tuple[int, float]:
    """The step reached by the time limit, and how long the whole command took."""
    training = {"steps": 10**6, "batch_tokens": 256, "max_length": 32, "time_limit_minutes": seconds / 60}
    corpus = {"sources": [{"path": str(SHIPPED / "demo" / "corpus.jsonl")}]}
    recipe = {"name": out.name, "model": str(out.parent / "model"), "corpus": corpus, "pretrain": training}
    stopping.begin()
    began = time.perf_counter()
    with suppress(stopping.Stopped):
        run_job.run(Recipe.model_validate(recipe), out, "pretrain")
    return read_log(out / "pretrain" / "metrics.jsonl")[-1]["step"], time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=25, help="of each run; the server must be back within it")
    seconds = parser.parse_args().seconds
    torch.set_num_threads(1)  # the server gets another core
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as scratch:
        save_small_model((folder := Path(scratch)) / "model")
        servers = [serve(folder, port)]

        def restart() -> None:
            kill(servers[0])
            servers[0] = serve(folder, port)

        try:
            train(folder / "early", 1e-6)
            steps, took = train(folder / "late", seconds)
            (outage := threading.Timer(3, restart)).start()
            fewer, longer = train(folder / "outage", seconds)
            outage.join()
            print(f"healthy: {steps} steps in {took:.1f} s; with an outage: {fewer} in {longer:.1f} s")
            print(f"lost to the outage: {longer - fewer * took / steps:.1f} s")
            rounds = [[train(folder / name, 1e-6)[1] for name in ("early", "late")] for _ in range(5)]
            for step, times in zip((1, steps), zip(*rounds, strict=True), strict=True):
                spread = f"{min(times):.2f} to {max(times):.2f}"
                print(f"resuming after step {step}, one step and saving: {statistics.median(times):.2f} s ({spread})")
        finally:
            kill(servers[0])


if __name__ == "__main__":
    main()
