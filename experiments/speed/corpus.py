"""The whole corpus build against bare tokenisation and against datatrove's stock steps, on the same cores.

sublang reads, cleans, deduplicates, decontaminates, splits, writes and tokenises. Bare tokenisation encodes text that
is already in memory. datatrove runs its four MinHash steps and its tokeniser, as they come. Each side runs in a fresh
process, and is timed once its libraries and the tokenizer are loaded. Memory is the peak over the process and its
workers together.
"""

import argparse
import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

CORES = len(os.sched_getaffinity(0))


def time_sublang(options: argparse.Namespace, text: Path, out: Path) -> float:
    from sublang.config.recipe_files import load_recipe
    from sublang.domains.tokenizer.vocabulary import Vocabulary
    from sublang.stages import prepare
    from sublang.stages.keys import make_plan
    from sublang.storage.models import find_model

    recipe = load_recipe(options.recipe, [f"model={options.model}", "pretrain.objective=mlm"], [str(text)])
    Vocabulary.load(find_model(options.model).folder)
    began = time.perf_counter()
    plan = make_plan(recipe, out)
    for name in ("corpus", "tokenizer", "tokens"):
        with getattr(plan, name).building() as (folder, summary):
            (folder / "work").mkdir()
            summary.update(getattr(prepare, f"make_{name}")(plan, folder, folder / "work"))
    seconds = time.perf_counter() - began
    print(f"kept {plan.corpus.summary['kept']:,} of {plan.corpus.summary['read']:,}")
    return seconds


def tokenizer_file(options: argparse.Namespace) -> str:
    from sublang.storage.models import find_model

    return str(find_model(options.model).folder / "tokenizer.json")


def time_bare(options: argparse.Namespace, text: Path, out: Path) -> float:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_file(options))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    texts = [json.loads(line)["text"] for path in sorted(text.iterdir()) for line in gzip.open(path)]  # noqa: SIM115
    began = time.perf_counter()
    for start in range(0, len(texts), 1000):
        tokenizer.encode_batch_fast(texts[start : start + 1000], add_special_tokens=False)
    return time.perf_counter() - began


def time_datatrove(options: argparse.Namespace, text: Path, out: Path) -> float:
    from datatrove.executor.local import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    signatures, buckets, removed = (str(out / name) for name in ("signatures", "buckets", "removed"))
    tokenise = DocumentTokenizer(str(out / "tokens"), tokenizer_name_or_path=tokenizer_file(options), eos_token="[SEP]")
    passes = [
        ([JsonlReader(str(text)), minhash.MinhashDedupSignature(signatures)], CORES),
        ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(buckets, removed)], 1),
        ([JsonlReader(str(text)), minhash.MinhashDedupFilter(removed), tokenise], CORES),
    ]
    began = time.perf_counter()
    for number, (steps, tasks) in enumerate(passes):
        LocalPipelineExecutor(steps, tasks, min(tasks, CORES), str(out / f"log-{number}")).run()
    return time.perf_counter() - began


SIDES = {"sublang": time_sublang, "bare": time_bare, "datatrove": time_datatrove}


def write_text(corpus: str, copies: int, folder: Path) -> float:
    """Write the corpus in even files, and return its megabytes. Copies get shuffled words, so dedup keeps them."""
    from sublang.config.recipe import Source
    from sublang.domains.sources import read_source

    source = Source.model_validate({"path": str(Path(corpus).absolute())})
    texts, size = [each.text for each in read_source(source, Counter())], 0
    folder.mkdir()
    for copy in range(copies):
        shuffle = random.Random(copy).shuffle
        for part in range(CORES):
            with gzip.open(folder / f"{copy}-{part}.jsonl.gz", "wt", compresslevel=1) as file:
                for text in texts[part::CORES]:
                    words = text.split(" ")
                    if copy:
                        shuffle(words)
                    size += len(text.encode())
                    file.write(json.dumps({"text": " ".join(words)}) + "\n")
    return size / 1e6


def measure(side: str, text: Path, python: str = sys.executable) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    with tempfile.TemporaryFile("w+") as output:
        job = subprocess.Popen([python, *sys.argv, "--side", side, "--text", text], stdout=output, stderr=output)
        peak = 0
        while job.poll() is None:
            with suppress(psutil.Error):
                family = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.25)
        output.seek(0)
        lines = output.read().splitlines()
    if job.returncode:
        sys.exit("\n".join(lines[-30:]))
    seconds = float(next(line for line in lines if line.startswith("seconds ")).split()[1])
    print(
        f"  {side}: {seconds:.1f} s, {peak / 1e9:.2f} GB",
        *(line for line in lines if line.startswith("kept ")),
        flush=True,
    )
    return seconds, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file, folder or glob of real text")
    parser.add_argument("--recipe", default="medical-cpu", help="gives the cleaning and the benchmarks to guard")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=int, default=10, help="also build this many times the text, once; 0 does not")
    parser.add_argument("--datatrove", metavar="PYTHON", help="an interpreter with sublang and datatrove's own extras")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--text", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.side:
            print("seconds", SIDES[options.side](options, options.text, Path(scratch, "out")))
            return
        print(f"{write_text(options.corpus, 1, Path(scratch, 'small')):.0f} MB on {CORES} cores", flush=True)
        pythons = {"sublang": sys.executable, "bare": sys.executable, "datatrove": options.datatrove}
        times: dict[str, list[float]] = {side: [] for side, python in pythons.items() if python}
        for _ in range(options.rounds):
            for side, found in times.items():
                found.append(measure(side, Path(scratch, "small"), pythons[side])[0])
        medians = {side: statistics.median(found) for side, found in times.items()}
        print(f"sublang takes {medians['sublang'] / medians['bare']:.2f} times as long as bare tokenisation")
        if options.datatrove:
            print(f"sublang is {medians['datatrove'] / medians['sublang']:.2f} times as fast as datatrove")
        if options.scale:
            print(f"{write_text(options.corpus, options.scale, Path(scratch, 'large')):.0f} MB", flush=True)
            seconds, _ = measure("sublang", Path(scratch, "large"))
            print(f"{options.scale} times the text takes {seconds / medians['sublang']:.1f} times as long")


if __name__ == "__main__":
    main()
