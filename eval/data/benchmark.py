"""The YAML file that describes a benchmark."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from sublang.config import recipe_files
from sublang.config.kinds import KINDS, KindName
from sublang.config.typed_yaml import Overrides, Section, locate_yaml, read_yaml
from sublang.errors import SublangError, suggest
from sublang.eval.data.cutting import Method
from sublang.eval.data.downloads import Download, local_dataset
from sublang.eval.data.readers import split_member, task_files
from sublang.eval.data.readers.reading import Reading
from sublang.eval.data.readers.template import split_template
from sublang.eval.kind import find_kind
from sublang.inputs import files
from sublang.storage.artifacts import digest, fingerprint

SHIPPED = Path(__file__).parents[1] / "benchmarks"
_DESCRIPTIVE = {"format", "name", "domain", "suite", "caveat", "licence", "citation", "unseen_labels", "repeated_text"}
_OF_SOME_KINDS = ("positive", "no_label", "multilabel", "aligned")
_PLACES = {"train", "dev", "test", "test_ids", "aligned", "download", "dataset"}


class Aligned(Section):
    text: str = Field(description="A folder of files with a text on each line. `train` and `test` list their names.")
    labels: str = Field(description="A folder of files of the same names, with each line's labels.")


class Benchmark(Reading):
    format: Literal[1] = Field(1, description="The version of this schema.")
    name: str = Field(description="Names its folder, its rows and its MLflow tag.")
    kind: KindName = Field(description="The task.")
    version: int = Field(1, gt=0, description="Rises when its scores stop being comparable with earlier ones.")
    train: str | Annotated[list[str], Field(min_length=1)] = Field(
        description="A file, folder or glob; `a.zip/member`; `a.xlsx/sheet`; a data set's split; or a list of these."
    )
    dev: str | None = Field(None, description="Without it, a tenth of the training documents is set aside.")
    test: str | None = Field(None, description="Required, unless one of the next two keys cuts it from `train`.")
    test_share: float | None = Field(None, gt=0, lt=1, description="The share of documents that are the test set.")
    test_ids: str | None = Field(None, description="The test examples' ids: one on each line, or a JSON object's keys.")
    stratify: bool | None = Field(
        None,
        description="Give each label its share of the [splits](your-benchmark.md#splits). New labels then move them.",
    )
    template: str | None = Field(
        None, description='For files with no header, the form of every line, as in `"{id}\\t{text}\\t{label}"`.'
    )
    aligned: Aligned | None = None
    dataset: str | None = Field(None, description="A hub data set or a local folder, read through `datasets`.")
    config: str | None = Field(None, description="The data set's configuration.")
    revision: str | None = Field(None, description="The data set's commit.")
    download: Download | None = Field(None, description="With it, the file names above are fetched and checked.")
    metric: str | None = Field(None, description="The official metric. By default the first of its kind.")
    positive: str | None = Field(None, description="To classify: the label whose F1 is the metric `f1`.")
    no_label: bool = Field(False, description="Multi-label: score having no label as one more label, as LexGLUE does.")
    unseen_labels: Literal["refuse", "score"] = Field(
        "refuse", description="What becomes of a dev or test label that training lacks. `score` counts it as missed."
    )
    repeated_text: Literal["skip", "score"] | None = Field(
        None, description="A test example whose text is in training. `null`: `skip`, except in a shipped benchmark."
    )
    domain: str = Field("", description="For `sublang list`, and the `domain` tag under `sublang evaluate`.")
    suite: str = Field("", description="A name that stands for all the shipped benchmarks that have it.")
    caveat: str = Field("", description="Shown beside its scores.")
    licence: str = Field("", description="The terms of the data.")
    citation: str = Field("", description="Who made and labelled it.")
    # Not a key, so that a copy of a shipped file which points at private text cannot carry it along.
    _public: bool = PrivateAttr(False)

    @field_validator("name")
    @classmethod
    def _names_one_folder(cls, name: str) -> str:
        if "/" in name or not name.strip() or name.startswith("."):
            raise ValueError(f'"{name}" cannot name a folder. Choose one with no slash and no leading dot.')
        return name

    @field_validator("template")
    @classmethod
    def _names_fields(cls, template: str | None) -> str | None:
        if template is not None:
            split_template(template)
        return template

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        kind = find_kind(self.kind)
        if self.metric is not None and self.metric not in kind.metrics:
            raise ValueError(f'metric "{self.metric}" is not one for {self.kind}. {suggest(self.metric, kind.metrics)}')
        if [self.test, self.test_share, self.test_ids].count(None) != 2:
            raise ValueError("give one of `test`, `test_share` and `test_ids`, and only one.")
        for key in _OF_SOME_KINDS:
            if getattr(self, key) and key not in kind.benchmark_keys:
                owners = " or ".join(f"`kind: {name}`" for name in KINDS if key in find_kind(name).benchmark_keys)
                raise ValueError(f"keys such as `{key}` go with {owners}. Remove it, or change the kind.")
        kind.check_benchmark(self)
        if self.dataset and (self.download or self.aligned or self.test_ids):
            raise ValueError("`download`, `aligned` and `test_ids` go with files, not with `dataset`. Remove them.")
        if self.template and (self.dataset or self.aligned or any(split_member(n)[1] for n in self.places.values())):
            raise ValueError("`template` goes with text files, not with `dataset`, `aligned` or an archive. Remove it.")
        if not self.dataset and (self.config or self.revision):
            raise ValueError("`config` and `revision` go with `dataset`. Remove them here.")
        if self.download and (unpinned := [each for each in self._sources if each not in self.download.sha256]):
            raise ValueError(f"download.sha256 has no checksum for {unpinned[0]}. Add it.")
        return self

    @property
    def official_metric(self) -> str:
        return self.metric or ("f1" if self.positive else find_kind(self.kind).metrics[0])

    @property
    def is_public(self) -> bool:
        """Whether it came with sublang, so that a report may quote it."""
        return self._public

    @property
    def is_cut(self) -> bool:
        """Whether sublang cuts any of its splits."""
        return bool(self.test_share or not self.dev)

    @property
    def cut_by(self) -> Method:
        """A shipped benchmark keeps the splits of its published scores."""
        if self.stratify is None:
            return "ids" if self._public else "text"
        return "labels" if self.stratify else "ids"

    @property
    def places(self) -> dict[str, str]:
        """By split. The further files under `train` are `train 2` and so on."""
        first, *further = [self.train] if isinstance(self.train, str) else self.train
        places = {"train": first} | {f"train {number}": name for number, name in enumerate(further, 2)}
        return places | {key: name for key in ("dev", "test", "test_ids") if (name := getattr(self, key))}

    @property
    def _folders(self) -> list[str]:
        return [self.aligned.text, self.aligned.labels] if self.aligned else []

    @property
    def _sources(self) -> list[str]:
        return [split_member(name)[0] for name in self.places.values()] + self._folders

    @property
    def local_files(self) -> list[Path]:
        """The user's own files that it reads."""
        if self._public or self.download:
            return []
        if self.dataset:
            folder = local_dataset(self.dataset)
            return list(files.find(str(folder)).values()) if folder else []
        return [path for name in self._sources for path in files.find(name).values()]

    def identity(self) -> dict[str, Any]:
        """Returns the settings and data hashes that decide its scores. It downloads nothing."""
        if self.dataset:
            folder = local_dataset(self.dataset)
            contents: Any = [fingerprint(files.find(str(folder)).values()) if folder else self.dataset, self.places]
        else:
            sums = [self.download.sha256[name] if self.download else _contents(name) for name in self._sources]
            contents = [sums, {key: split_member(name)[1] for key, name in self.places.items()}]
        # Defaults stay out, so that a release can add a key without invalidating finished work.
        settings = self.model_dump(exclude=_DESCRIPTIVE | _PLACES | {"stratify"}, exclude_defaults=True)
        if self.is_cut and self.cut_by != "ids":
            settings |= {"stratify": True} if self.cut_by == "labels" else {"cut_by": "text"}
        return {**settings, "metric": self.official_metric, "data": digest(contents)}


def shipped_benchmarks() -> list[Benchmark]:
    return [load_benchmark(path.stem) for path in sorted(SHIPPED.glob("*.yaml"))]


def load_benchmark(name: str, overrides: Overrides = ()) -> Benchmark:
    """Loads a benchmark by its shipped name or its YAML file, and makes its paths absolute."""
    path = locate_yaml(name, SHIPPED, "benchmark")
    draft = read_yaml(path)
    benchmark = draft.with_assignments(overrides).check(Benchmark)
    benchmark._public = any(path.resolve().is_relative_to(each.resolve()) for each in (SHIPPED, recipe_files.SHIPPED))

    def located(key: str, given: str) -> str:
        whole = str(path.parent / Path(given).expanduser())
        try:
            task_files(whole)
        except SublangError:
            raise SublangError(
                f"{draft.origin((key,))}: {key}: {whole} is not a file. Paths start at {path.parent}."
            ) from None
        return whole

    update: dict[str, Any] = {}
    if benchmark.dataset:
        if benchmark.dataset.startswith((".", "~", "/")) or (path.parent / benchmark.dataset).is_dir():
            update["dataset"] = located("dataset", benchmark.dataset)
    elif not benchmark.download:
        update = {key: located(key.split()[0], given) for key, given in benchmark.places.items()}
        if further := [update.pop(key) for key in list(update) if key.startswith("train ")]:
            update["train"] = [update["train"], *further]
        if benchmark.aligned:
            update["aligned"] = Aligned(**{key: located("aligned", given) for key, given in benchmark.aligned})
    return benchmark.model_copy(update=update)


def load_benchmarks(names: Sequence[str]) -> list[Benchmark]:
    """Loads several benchmarks. A suite's name stands for its members."""
    shipped = shipped_benchmarks() if any(name.isalpha() for name in names) else []
    benchmarks = [
        each for name in names for each in [one for one in shipped if one.suite == name] or [load_benchmark(name)]
    ]
    for at, benchmark in enumerate(benchmarks):
        if any(benchmark.name == earlier.name for earlier in benchmarks[:at]):
            raise SublangError(f'benchmarks: two are named "{benchmark.name}". Remove or rename one.')
    return benchmarks


def _contents(pattern: str) -> str:
    found = task_files(pattern)
    return fingerprint([*found, *(path.with_suffix(".txt") for path in found if path.suffix == ".ann")])
