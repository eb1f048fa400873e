"""Lists the user's files that a job reads."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sublang.config.recipe import Corpus, Finetune
from sublang.errors import SublangError
from sublang.eval.data.benchmark import Benchmark
from sublang.inputs import files


def task_sources(benchmarks: Iterable[Benchmark], settings: Finetune) -> Iterator[Path]:
    """The labelled files, and the unlabelled ones that a student learns from."""
    for benchmark in benchmarks:
        yield from benchmark.local_files
        if self_training := settings.of_benchmark(benchmark.name).self_training:
            yield from _found(self_training.unlabelled)


def corpus_sources(corpus: Corpus) -> Iterator[Path]:
    return _found(source.path for source in corpus.all_sources if source.path)


def _found(patterns: Iterable[str]) -> Iterator[Path]:
    for pattern in patterns:
        with suppress(SublangError):  # whatever reads it says that it is missing
            yield from files.find(str(Path(pattern).absolute())).values()
