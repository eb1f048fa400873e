"""A benchmark: the YAML file that describes it, and its three splits in memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

from pydantic import Field, field_validator, model_validator

from sublang import console
from sublang.artifacts import digest, fingerprint
from sublang.config import Section, locate_yaml, read_yaml
from sublang.errors import SublangError, first_line, suggest
from sublang.eval.examples import Example, Kind, Labelled, Question
from sublang.eval.metrics import METRICS
from sublang.eval.readers import read_examples
from sublang.eval.readers.records import ALIASES

SHIPPED = Path(__file__).parent / "benchmarks"
DEV_SHARE = 0.1


class Download(Section):
    url: str = Field(description="The address of the folder that holds the files.")
    folder: str = Field(description="Where they lie under SUBLANG_DATA.")
    sha256: dict[str, str] = Field(description="Each file's checksum.")


class Benchmark(Section):
    format: Literal[1] = Field(1, description="The version of this schema.")
    name: str = Field(description="Names its folder, its rows and its MLflow tag.")
    kind: Kind = Field(description="The task.")
    train: str = Field(description="The training file.")
    dev: str | None = Field(None, description="Without it, a tenth of the training documents is set aside.")
    test: str = Field(description="The test file.")
    fields: dict[str, str] = Field({}, description="Your column names, as in `{text: sentence, label: category}`.")
    metric: str | None = Field(None, description="The official metric. By default `f1`, or `macro_f1` to classify.")
    download: Download | None = Field(None, description="With it, the file names above are fetched and checked.")
    domain: str = Field("", description="For `sublang list`.")
    caveat: str = Field("", description="Shown beside its scores.")
    licence: str = Field("", description="The terms of the data.")
    citation: str = Field("", description="Who made and labelled it.")

    @field_validator("name")
    @classmethod
    def _names_one_folder(cls, name: str) -> str:
        if "/" in name or not name.strip() or name.startswith("."):
            raise ValueError(f'"{name}" cannot name a folder. Choose one with no slash and no leading dot.')
        return name

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.metric is not None and self.metric not in METRICS[self.kind]:
            raise ValueError(
                f'metric "{self.metric}" is not one for {self.kind}. {suggest(self.metric, METRICS[self.kind])}'
            )
        known = [alias for aliases in ALIASES.values() for alias in aliases]
        if unknown := [name for name in self.fields if name not in known]:
            raise ValueError(f'fields: "{unknown[0]}" is not one of sublang\'s. {suggest(unknown[0], known)}')
        if self.download and (unpinned := set(self.files.values()) - set(self.download.sha256)):
            raise ValueError(f"download.sha256 has no checksum for {min(unpinned)}. Add it.")
        return self

    @property
    def official_metric(self) -> str:
        return self.metric or METRICS[self.kind][0]

    @property
    def files(self) -> dict[str, str]:
        return {split: name for split in ("train", "dev", "test") if (name := getattr(self, split))}

    def identity(self) -> dict[str, Any]:
        """What decides its scores. Needs no download."""
        contents = {
            split: self.download.sha256[name] if self.download else fingerprint([Path(name)])
            for split, name in self.files.items()
        }
        return {"kind": self.kind, "metric": self.official_metric, "fields": self.fields, "data": digest(contents)}


@dataclass(frozen=True)
class Splits:
    train: Sequence[Example]
    dev: Sequence[Example]
    test: Sequence[Example]


def load_benchmark(name: str) -> Benchmark:
    path = locate_yaml(name, SHIPPED, "benchmark")
    draft = read_yaml(path)
    benchmark = draft.check(Benchmark)
    if benchmark.download:
        return benchmark
    located = {split: path.parent / Path(name).expanduser() for split, name in benchmark.files.items()}
    for split, file in located.items():
        if not file.is_file():
            raise SublangError(
                f"{draft.origin((split,))}: {split}: {file} is not a file. Paths start at {path.parent}."
            )
    return benchmark.model_copy(update={split: str(file) for split, file in located.items()})


def load_benchmarks(names: Sequence[str]) -> list[Benchmark]:
    benchmarks = [load_benchmark(name) for name in names]
    for at, benchmark in enumerate(benchmarks):
        if any(benchmark.name == earlier.name for earlier in benchmarks[:at]):
            raise SublangError(f'benchmarks: two are named "{benchmark.name}". Remove or rename one.')
    return benchmarks


def read_splits(benchmark: Benchmark) -> Splits:
    splits = {}
    for split, name in benchmark.files.items():
        path = _fetch(benchmark.download, name) if benchmark.download else Path(name)
        splits[split] = read_examples(path, benchmark.kind, benchmark.fields)
        _check(splits[split], path)
    if "dev" not in splits:
        splits["train"], splits["dev"] = _set_aside(splits["train"], benchmark.name)
    return Splits(**splits)


def sample(examples: Sequence[Example], size: int | None) -> Sequence[Example]:
    """The same examples for every model and seed, in file order. A larger sample contains a smaller one."""
    chosen = set(sorted((example.id for example in examples), key=digest)[:size])
    return [example for example in examples if example.id in chosen]


def _check(examples: Sequence[Example], path: Path) -> None:
    for example in examples:
        if isinstance(example, Labelled) and len(example.labels) != 1:
            raise SublangError(
                f'{path}: example "{example.id}" has {len(example.labels)} labels. Give each exactly one.'
            )
    questions = [example for example in examples if isinstance(example, Question) and example.answers]
    if lost := [each.id for each in questions if all(answer.start is None for answer in each.answers)]:
        console.warn(
            f"{path}: the answers to {len(lost)} questions cannot be found in their contexts "
            f"(ids {', '.join(lost[:5])}). They are scored, but not trained on."
        )


def _set_aside(examples: list[Example], name: str) -> tuple[list[Example], list[Example]]:
    groups = sorted({example.group or example.id for example in examples}, key=lambda group: digest(["dev", group]))
    if len(groups) < 2:
        raise SublangError(f"{name}: there is no dev file, and one training document cannot be split. Add `dev`.")
    dev = set(groups[: max(1, round(len(groups) * DEV_SHARE))])
    train = [example for example in examples if (example.group or example.id) not in dev]
    return train, [example for example in examples if (example.group or example.id) in dev]


def _fetch(download: Download, name: str) -> Path:
    import pooch

    checksum, relative = download.sha256[name], Path(download.folder, name)
    if (root := os.environ.get("SUBLANG_DATA")) and (local := Path(root).expanduser() / relative).is_file():
        if pooch.file_hash(str(local)) != checksum:
            raise SublangError(
                f"{local}: its checksum is not the benchmark's. Restore the file, or unset SUBLANG_DATA."
            )
        return local
    url = f"{download.url}/{quote(name)}"
    try:
        return Path(pooch.retrieve(url, checksum, name, pooch.os_cache("sublang") / relative.parent))
    except (OSError, ValueError) as error:
        raise SublangError(
            f"{url}: could not be downloaded ({first_line(error):.160}). Check the network, or set SUBLANG_DATA to a "
            f"folder that holds {relative}."
        ) from None
