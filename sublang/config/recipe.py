"""The keys of a recipe."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from sublang.config.entrants import Entrants, names_in
from sublang.config.finetuning import Finetune
from sublang.config.steering import Steer
from sublang.config.training import Pretrain
from sublang.config.typed_yaml import Section, to_yaml


class Source(Section):
    path: str | None = Field(None, min_length=1, description="A file, folder or glob, in any corpus format.")
    dataset: str | None = Field(None, description="A hub data set, or a local folder laid out like one.")
    benchmark: str | None = Field(None, description="A benchmark, whose training text is the source.")
    weight: float | None = Field(None, gt=0, description="Its relative share of the tokens trained on.")
    config: str | None = Field(None, description="The data set's configuration.")
    revision: str | None = Field(None, description="The data set's commit.")
    data_files: str | None = Field(None, description="A glob that picks files within the data set.")
    split: str = Field("train", description="The data set's split.")
    text_field: str | list[str] = Field("text", description="The field that holds the text, or several to join.")
    id_field: str = Field("id", description="The field that holds the id. Without one, the file and line serve.")
    unit: Literal["file", "paragraph", "line"] = Field("file", description="What one document is in a text file.")
    encoding: str | None = Field(None, description="The files' encoding, where it is not detected rightly.")
    quotes: bool | None = Field(
        None, description="Whether quotes enclose a table's cells. `null`: yes, unless a TSV shows that they are text."
    )
    keep_returns: bool | None = Field(
        None, description="Keep a text file's carriage returns. `null`: only where offsets into it are given."
    )
    max_documents: int | None = Field(None, gt=0, description="Read only this many documents, from the start.")
    max_broken: float = Field(0.05, ge=0, le=1, description="The share of its records that may be broken and skipped.")
    licence: str = Field("", description="The terms of the text, for the model card.")
    citation: str = Field("", description="Who made it, for the model card.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if [self.path, self.dataset, self.benchmark].count(None) != 2:
            raise ValueError("give either `path` (files), `dataset` (a hub data set) or `benchmark`, and only one.")
        if not self.dataset and (self.config or self.revision or self.data_files or self.split != "train"):
            raise ValueError("`config`, `revision`, `data_files` and `split` go with `dataset`. Remove them here.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f'"{self.encoding}" is not an encoding. Use a name such as cp1252 or shift_jis.') from None
        return self

    @property
    def title(self) -> str:
        """A short name, without the folders above it."""
        local = self.path or self.benchmark or (self.dataset if Path(self.dataset or "").is_absolute() else None)
        return Path(local).name if local else str(self.dataset)


class Clean(Section):
    encoding: bool = Field(True, description="Repair mojibake, HTML entities, ligatures and control characters.")
    markdown: bool = Field(False, description="Turn pandoc's Markdown into plain prose, without its citations.")
    page_furniture: bool = Field(False, description="Remove page numbers and running heads and feet.")
    star_pagination: bool = Field(False, description="Remove a law report's `*1349` page marks.")
    hyphenation: bool = Field(False, description="Join words that were broken at a line's end.")
    latex: bool = Field(False, description="Turn LaTeX into plain Unicode text.")
    references: bool = Field(False, description="Remove a closing reference list.")
    copyright: bool = Field(False, description="Remove publishers' copyright lines.")
    redact: list[Literal["email", "phone", "record"]] = Field(
        [], description="Any of `email`, `phone` and `record`. No guarantee of de-identification."
    )
    whitespace: bool = Field(False, description="Collapse runs of spaces and of empty lines.")
    min_characters: int = Field(0, ge=0, description="Drop shorter documents, except a benchmark's own text.")


class Dedup(Section):
    exact: bool = Field(True, description="Drop documents whose text, whitespace aside, came earlier.")
    near: float | None = Field(
        0.7, ge=0.5, le=1, description="Drop those this similar to an earlier one. `null`: none."
    )


class Decontaminate(Section):
    enabled: bool = Field(True, description="Keep the benchmarks' dev and test text out of the corpus.")
    action: Literal["drop", "cut"] = Field("drop", description="Drop a document that holds any, or cut that part out.")
    overlap: float = Field(0.5, gt=0, le=1, description="The share of an item's 13-grams that makes it a leak.")
    boilerplate: int = Field(10, ge=2, description="A 13-gram in this many documents is no evidence of a leak.")
    benchmarks: list[str] = Field([], description="Further benchmarks to keep out, which this run does not score.")


class General(Section):
    source: Source = Field(description="General text, with the keys of any source.")
    share: float = Field(0.1, ge=0, lt=1, description="Its share of the tokens trained on. At 0 it is only measured.")


class Select(Section):
    like: Source = Field(description="The target sample, with the keys of any source.")
    keep: float = Field(0.5, gt=0, le=1, description="The share of documents kept, those most like the sample.")


class Corpus(Section):
    sources: list[Source] = Field(min_length=1, description="Where the text comes from.")
    clean: Clean = Clean.model_validate({})
    dedup: Dedup = Dedup.model_validate({})
    decontaminate: Decontaminate = Decontaminate.model_validate({})
    select: Select | None = None
    general: General | None = None
    max_tokens: int | None = Field(None, gt=0, description="Keep this many training tokens, by the base tokenizer.")
    heldout: float = Field(0.01, gt=0, le=0.5, description="The share of documents held out; at least one.")
    executor: Literal["local", "slurm"] = Field("local", description="Where the shards are worked on.")
    workers: int | None = Field(None, gt=0, description="Shards at a time. `null`: one a core, or Slurm's choice.")
    slurm: dict[str, str | int] = Field({}, description="Options for sbatch, as in `{partition: cpu, time: 120}`.")

    @property
    def all_sources(self) -> list[Source]:
        """Every source, with the general one last. A document refers to its source by an index into this list."""
        return [*self.sources, *([self.general.source] if self.general else [])]

    @property
    def source_benchmarks(self) -> list[str]:
        """The benchmarks whose training text is a source, or the sample to select by."""
        sources = [*self.all_sources, *([self.select.like] if self.select else [])]
        return [source.benchmark for source in sources if source.benchmark]


class Tokenizer(Section):
    mode: Literal["keep", "extend", "retrain"] = Field("keep", description="What becomes of the base vocabulary.")
    new_tokens: int = Field(5000, ge=0, description="`extend`: how many tokens to learn from the corpus.")
    terms: list[str] = Field([], description="`extend`: words to make single tokens, on top of those.")
    size: int | None = Field(None, ge=300, description="`retrain`: the vocabulary's size. `null`: the base's.")
    lowercase: bool | None = Field(None, description="Overrides a WordPiece tokenizer's setting, for the base too.")
    sample_characters: int = Field(100_000_000, gt=0, description="Tokens are learnt from about this much text.")

    @model_validator(mode="after")
    def _terms_are_used(self) -> Self:
        if self.terms and self.mode != "extend":
            raise ValueError("`terms` are added only with `mode: extend`. Set that, or remove them.")
        return self


class Report(Section):
    own_text: bool = Field(
        False, description="Let your own text into the report and MLflow, as sample errors and new tokens."
    )


class Tracking(Section):
    experiment: str = Field("sublang", min_length=1, description="The MLflow experiment.")


class Case(Section):
    """The one tokenizer key that applies to a finished encoder."""

    lowercase: bool | None = None


class Evaluation(Section):
    """The keys of a recipe that `sublang evaluate` and `sublang finetune` take."""

    seed: int = Field(0, ge=0, lt=2**31)
    tokenizer: Case = Case.model_validate({})
    finetune: Finetune = Finetune.model_validate({})
    report: Report = Report.model_validate({})
    tracking: Tracking = Tracking.model_validate({})


class Sweep(Section):
    equal: Literal["tokens", "flops"] = Field("tokens", description="The budget that is equal for all variants.")
    variants: dict[str, dict[str, Any]] = Field({}, description="By name, the keys that each variant changes.")
    contrasts: dict[str, str] = Field({}, description="Variants to compare with another too: `{adapted: control}`.")


class Recipe(Section):
    format: Literal[1] = Field(1, description="The version of this schema.")
    name: str = Field(min_length=1, description="Names the run and its default folder. By default the file's name.")
    description: str = Field("", description="A line for `sublang list` and the report. Not inherited.")
    domain: str = Field("custom", description="The `domain` tag in MLflow.")
    model: Entrants = Field(
        description="The base encoder: a folder, a hub name or `NAME@REVISION`. A list of them is raced on dev."
    )
    from_scratch: dict[str, Any] | None = Field(
        None, description="Start from random weights, with these changes to the config of `model`; `{}` for none."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds pretraining; fine-tuning seeds count up from it.")
    corpus: Corpus
    tokenizer: Tokenizer = Tokenizer.model_validate({})
    pretrain: Pretrain = Pretrain.model_validate({})
    then: list[dict[str, Any]] = Field(
        [],
        description="Further phases of pretraining, each with changes to the `corpus` and `pretrain` before it. "
        "One with a `model` distils the phase before into that student.",
    )
    steer: Steer | None = None
    sweep: Sweep = Sweep.model_validate({})
    benchmarks: list[str] = Field([], description="Shipped names, suites or benchmark files. May be empty.")
    finetune: Finetune = Finetune.model_validate({})
    report: Report = Report.model_validate({})
    tracking: Tracking = Tracking.model_validate({})

    @field_validator("name")
    @classmethod
    def _names_one_folder(cls, name: str) -> str:
        if "/" in name or name in (".", ".."):
            raise ValueError(f'"{name}" cannot name a folder. Choose a plain name, and give the place with --out.')
        return name

    @field_validator("steer", mode="before")
    @classmethod
    def _may_be_a_switch(cls, given: Any) -> Any:
        return ({} if given else None) if isinstance(given, bool) else given

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.steer and not self.benchmarks:
            raise ValueError("steer chooses by scores on dev. Name a benchmark, or remove it.")
        if self.steer and self.steer.mixes and (self.tokenizer.mode == "retrain" or self.from_scratch is not None):
            raise ValueError("steer.mixes needs a pretrained base with the same vocabulary. Set it to [].")
        if not self.pretrain.steps:
            needing = {
                "steer": self.steer,
                "then": self.then,
                "sweep.variants": self.sweep.variants,
                "from_scratch": self.from_scratch is not None,
                "tokenizer.mode": self.tokenizer.mode != "keep",
            }
            if key := next((key for key, is_set in needing.items() if is_set), None):
                raise ValueError(f"{key} needs pretraining, and pretrain.steps is 0. Raise that, or remove the key.")
        return self

    @model_validator(mode="after")
    def _can_race(self) -> Self:
        for key in self.races:
            if not self.benchmarks:
                raise ValueError(f"{key}: a list is raced by scores on dev. Name a benchmark, or give one model.")
            if self.from_scratch is not None or self.sweep.variants:
                raise ValueError(f"{key}: a list cannot be raced in a sweep or with from_scratch. Give one model.")
        return self

    @property
    def base(self) -> str:
        """A race puts its winner first."""
        return names_in(self.model)[0]

    @property
    def races(self) -> dict[str, list[str]]:
        """By key, the lists of models that must be raced before pretraining."""
        distils = self.pretrain.objective == "distil" and self.pretrain.steps
        given = {"model": self.model, "pretrain.teacher": self.pretrain.teacher if distils else None}
        return {key: names for key, names in given.items() if isinstance(names, list)}

    def with_models(self, key: str, names: str | list[str]) -> Self:
        """`key` is one of `races`."""
        if key == "model":
            return self.model_copy(update={"model": names})
        return self.model_copy(update={"pretrain": self.pretrain.model_copy(update={"teacher": names})})

    def to_yaml(self) -> str:
        return to_yaml(self.model_dump())
