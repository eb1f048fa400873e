"""The corpus build on the same text in few shards and in many, from reading to the token store.

files    local JSON Lines files, given as a `path`
hub      the shards of a data set, from a stand-in for the hub on loopback, which shares the cores
corpus   the corpus's own shards, made small; the input is the same on both sides
tasks    likewise, with a task for each shard, as when every shard is full; not run unless it is named

Each build runs in a fresh process, and is timed once its libraries and the tokenizer are loaded. The processor time is
that of the build and its workers.
"""

import argparse
import gzip
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from itertools import count
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[2]))  # for tests.hub

CASES = ("files", "hub", "corpus", "tasks")


def processor_seconds() -> float:
    """Workers are children of the fork server, which outlives them."""
    own = resource.getrusage(resource.RUSAGE_SELF)
    return own.ru_utime + own.ru_stime + sum(sum(each.cpu_times()[:4]) for each in psutil.Process().children())


def build(options: argparse.Namespace, out: Path) -> dict[str, float]:
    import datasets  # noqa: F401 - loaded before the clock starts

    from sublang.config.recipe_files import load_recipe
    from sublang.domains import store
    from sublang.domains.corpus import shard_files
    from sublang.domains.curation import shards
    from sublang.domains.tokenizer.vocabulary import Vocabulary
    from sublang.stages import prepare
    from sublang.stages.keys import make_plan

    job = json.loads(options.job)
    shards.SHARD_CHARACTERS = job.get("shard_characters", shards.SHARD_CHARACTERS)
    if job.get("alone"):
        shards.BATCH_CHARACTERS, store.TASK_BYTES = shards.SHARD_CHARACTERS, 1
    changes = [f"model={job['model']}", "benchmarks=[]", f"corpus.sources=[{json.dumps(job['source'])}]"]
    recipe = load_recipe(options.recipe, [*changes, "pretrain.objective=mlm"])
    Vocabulary.load(Path(job["model"]))
    began, used = time.perf_counter(), processor_seconds()
    plan = make_plan(recipe, out)
    for name in ("corpus", "tokenizer", "tokens"):
        with getattr(plan, name).building() as (folder, summary):
            (folder / "work").mkdir()
            summary.update(getattr(prepare, f"make_{name}")(plan, folder, folder / "work"))
    times = {"seconds": time.perf_counter() - began, "processor": processor_seconds() - used}
    tokens = sum(plan.tokens.summary[split]["tokens"] for split in store.SPLITS)
    return times | {"shards": len(shard_files(plan.corpus.folder)), "tokens": tokens}


def make_texts(corpus: str, megabytes: float) -> list[str]:
    """The corpus, repeated as needed. Copies get shuffled words, so that dedup keeps them."""
    from sublang.config.recipe import Source
    from sublang.domains.sources import read_source

    source = Source.model_validate({"path": str(Path(corpus).absolute())})
    real, texts, size = [each.text for each in read_source(source, Counter())], [], 0
    for copy in count():
        shuffle = random.Random(copy).shuffle
        for text in real:
            words = text.split(" ")
            if copy:
                shuffle(words)
            texts.append(" ".join(words))
            if (size := size + len(text.encode())) >= megabytes * 1e6:
                return texts
    raise AssertionError("count() does not end")


def write_files(texts: list[str], files: int, folder: Path) -> Path:
    folder.mkdir()
    for part in range(files):
        own = range(part * len(texts) // files, (part + 1) * len(texts) // files)
        lines = "".join(json.dumps({"id": at, "text": texts[at]}) + "\n" for at in own)
        (folder / f"part-{part:06}.json.gz").write_bytes(gzip.compress(lines.encode(), 1))
    return folder


def shard_characters(texts: list[str], shards: int) -> int:
    """The size that cuts the texts into that many shards, each of which ends with the text that fills it."""

    def made(size: int) -> int:
        full = filled = 0
        for length in lengths:
            full, filled = (full + 1, 0) if filled + length >= size else (full, filled + length)
        return full + bool(filled)

    lengths = list(map(len, texts))
    return bisect_left(range(sum(lengths)), -shards, key=lambda size: -made(size))


def measure(job: dict[str, object], environment: dict[str, str]) -> dict[str, float]:
    command = [sys.executable, *sys.argv, "--job", json.dumps(job)]
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if ended.returncode:
        sys.exit(ended.stderr[-3000:])
    return json.loads(ended.stdout.splitlines()[-1])


def compare(options: argparse.Namespace, scratch: Path) -> None:
    from sublang.storage.models import find_model
    from tests.hub import Hub

    model, texts = str(find_model(options.model).folder), make_texts(options.corpus, options.megabytes)
    if len(texts) < options.many:
        sys.exit(f"{len(texts):,} documents cannot fill {options.many:,} shards. Raise --megabytes.")
    print(f"{options.megabytes:g} MB, {len(texts):,} documents, {len(os.sched_getaffinity(0))} cores", flush=True)
    folders = {files: write_files(texts, files, scratch / str(files)) for files in (options.few, options.many)}
    with Hub() as hub:
        commits = {files: hub.add("speed/shards", folder) for files, folder in folders.items()}

        def job(case: str, shards: int) -> dict[str, object]:
            if case == "files":
                return {"source": {"path": str(folders[shards])}}
            if case == "hub":
                return {"source": {"dataset": "speed/shards", "revision": commits[shards]}}
            whole = {"path": str(folders[options.few])}
            return {"source": whole, "shard_characters": shard_characters(texts, shards), "alone": case == "tasks"}

        for case in options.cases:
            runs: dict[int, list[dict[str, float]]] = {shards: [] for shards in folders}
            for _ in range(options.rounds):
                for shards, found in runs.items():
                    found.append(run := measure(job(case, shards) | {"model": model}, hub.environment(scratch / "hf")))
                    print(
                        f"  {case}, {shards:,}: {run['seconds']:.1f} s, {run['processor']:.1f} s of processor time; "
                        f"{run['tokens']:,} tokens in {run['shards']:,} corpus shards",
                        flush=True,
                    )
            few, many = ({key: statistics.median(run[key] for run in own) for key in own[0]} for own in runs.values())
            further = 1000 * (many["processor"] - few["processor"]) / (options.many - options.few)
            print(
                f"{case}: {options.many:,} shards take {many['seconds'] / few['seconds']:.2f} times as long as "
                f"{options.few:,}, and {many['processor'] / few['processor']:.2f} times the processor time "
                f"({further:.2f} ms for each further shard)",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", help="a file, folder or glob of real text")
    parser.add_argument("--megabytes", type=float, default=44, help="of text to build")
    parser.add_argument("--few", type=int, default=100)
    parser.add_argument("--many", type=int, default=10_000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES[:3])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--recipe", default="medical-cpu", help="gives the cleaning")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.job:
            print(json.dumps(build(options, Path(scratch, "out"))))
        else:
            compare(options, Path(scratch))


if __name__ == "__main__":
    main()
