"""The recipe: its keys, and how files, `extends` and flags combine into one."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, field_validator, model_validator

from sublang.config import Draft, Key, Section, locate_yaml, parse_assignment, read_yaml
from sublang.errors import SublangError

SHIPPED = Path(__file__).parent / "recipes"
Precision = Literal["auto", "fp32", "bf16", "fp16"]


class Source(Section):
    path: str | None = Field(None, min_length=1, description="A file, folder or glob of text or JSON Lines.")
    dataset: str | None = Field(None, description="A hub data set or a local folder, streamed through `datasets`.")
    config: str | None = Field(None, description="The data set's configuration.")
    revision: str | None = Field(None, description="The data set's commit.")
    data_files: str | None = Field(None, description="A glob that picks files within the data set.")
    split: str = Field("train", description="The data set's split.")
    text_field: str = Field("text", description="The field that holds the text.")
    id_field: str = Field("id", description="The field that holds the id. Without one, the file and line serve.")
    unit: Literal["file", "paragraph", "line"] = Field("file", description="What one document is in a text file.")
    max_documents: int | None = Field(None, gt=0, description="Read only this many documents, from the start.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.path is None) == (self.dataset is None):
            raise ValueError("give either `path` (files) or `dataset` (a hub data set), and not both.")
        if self.path and (self.config or self.revision or self.data_files or self.split != "train"):
            raise ValueError("`config`, `revision`, `data_files` and `split` go with `dataset`. Remove them here.")
        return self


class Corpus(Section):
    sources: list[Source] = Field(min_length=1, description="Where the text comes from.")
    heldout: float = Field(0.01, gt=0, le=0.5, description="The share of documents held out; at least one.")


class Tokenizer(Section):
    mode: Literal["keep"] = Field("keep", description="`keep` uses the base model's tokenizer.")


class Pretrain(Section):
    objective: Literal["mlm"] = Field("mlm", description="Masked language modelling, 80-10-10, masks drawn anew.")
    steps: int = Field(1000, gt=0, description="Optimizer steps.")
    batch_tokens: int = Field(4096, gt=0, description="Real tokens in a step over all ranks, on average.")
    micro_batch_tokens: int = Field(4096, gt=0, description="Tokens in one forward pass. Lower it to save memory.")
    max_length: int = Field(128, ge=8, description="The longest sequence, special tokens included.")
    mask_rate: float = Field(0.15, gt=0, le=1, description="The share of tokens that are targets.")
    precision: Precision = Field("auto", description="`auto` is bf16 on a device that has it, otherwise fp32.")
    learning_rate: float = Field(1e-4, gt=0, description="The peak learning rate.")
    warmup: float = Field(0.06, ge=0, le=1, description="The share of steps over which the rate rises.")
    decay: Literal["linear", "cosine"] = Field("linear", description="How the rate falls afterwards.")
    weight_decay: float = Field(0.01, ge=0, description="AdamW's decay, on matrices only.")
    max_grad_norm: float = Field(1.0, gt=0, description="Gradients are clipped to this norm.")
    dropout: float | None = Field(None, ge=0, lt=1, description="`null` keeps the model's own.")
    zero_stage: int = Field(2, ge=0, le=3, description="The DeepSpeed ZeRO stage.")
    head_steps: int | None = Field(
        None, ge=0, description="Extra first steps that train a new MLM head alone. `null`: a fifth of `steps`, to 500."
    )
    head_learning_rate: float = Field(2e-3, gt=0, description="The peak learning rate of those steps.")
    heldout_tokens: int = Field(32_768, gt=0, description="Held-out loss is measured on about this many tokens.")
    heldout_every: int | None = Field(None, gt=0, description="Steps between measurements. `null`: a fifth of `steps`.")
    checkpoint_every: int = Field(500, gt=0, description="Steps between checkpoints.")
    log_every: int = Field(10, gt=0, description="Steps between lines of the log.")

    @model_validator(mode="after")
    def _batch_holds_a_sequence(self) -> Self:
        if self.batch_tokens < self.max_length:
            raise ValueError(
                f"batch_tokens ({self.batch_tokens}) is less than max_length ({self.max_length}). "
                "It counts tokens, not sequences: raise it."
            )
        return self


class Finetune(Section):
    seeds: int = Field(3, gt=0, description="Fine-tunes for each model and benchmark. A verdict needs two or more.")
    epochs: int = Field(3, gt=0, description="Passes over the training set. The best on dev is scored on test.")
    batch_size: int = Field(16, gt=0, description="Examples in a step; for QA, windows.")
    learning_rate: float = Field(1e-4, gt=0, description="The peak learning rate, which then falls linearly.")
    warmup: float = Field(0.1, ge=0, le=1, description="The share of steps over which the rate rises.")
    weight_decay: float = Field(0.01, ge=0, description="AdamW's decay, on matrices only.")
    max_length: int | None = Field(None, ge=8, description="The window, in tokens. `null`: the model's limit, to 512.")
    precision: Literal["auto", "fp32", "bf16"] = Field("auto", description="As in pretraining.")
    train_size: int | None = Field(None, gt=0, description="Train on a fixed sample of this many examples.")
    dev_size: int | None = Field(None, gt=0, description="Select on a fixed sample of this many dev examples.")


class Tracking(Section):
    experiment: str = Field("sublang", min_length=1, description="The MLflow experiment.")


class Recipe(Section):
    format: Literal[1] = Field(1, description="The version of this schema.")
    name: str = Field(min_length=1, description="Names the run and its default folder. By default the file's name.")
    description: str = Field("", description="A line for `sublang list` and the report. Not inherited.")
    domain: str = Field("custom", description="The `domain` tag in MLflow.")
    model: str = Field(min_length=1, description="The base encoder: a hub name or a folder.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds pretraining; fine-tuning seeds count up from it.")
    corpus: Corpus
    tokenizer: Tokenizer = Tokenizer.model_validate({})
    pretrain: Pretrain = Pretrain.model_validate({})
    benchmarks: list[str] = Field([], description="Shipped names or benchmark files. May be empty.")
    finetune: Finetune = Finetune.model_validate({})
    tracking: Tracking = Tracking.model_validate({})

    @field_validator("name")
    @classmethod
    def _names_one_folder(cls, name: str) -> str:
        if "/" in name or name in (".", ".."):
            raise ValueError(f'"{name}" cannot name a folder. Choose a plain name, and give the place with --out.')
        return name

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(), sort_keys=False, allow_unicode=True)


def load_recipe(name: str, assignments: Sequence[str] = (), corpus: Sequence[str] = ()) -> Recipe:
    """Read a shipped recipe or a file, then apply `--corpus` and `--set`. Paths come out absolute."""
    path = locate_yaml(name, SHIPPED, "recipe")
    draft = _read_with_parents(path, ())
    draft.values.setdefault("name", path.stem)
    if corpus:
        draft.assign(("corpus", "sources"), [{"path": pattern} for pattern in corpus], "--corpus")
    for assignment in assignments:
        draft.assign(*parse_assignment(assignment), f"--set {assignment}")
    _anchor_paths(draft, Path.cwd(), only=lambda key: draft.origin(key).startswith("--"))
    return draft.check(Recipe)


def _read_with_parents(path: Path, children: tuple[Path, ...]) -> Draft:
    draft = read_yaml(path)
    _anchor_paths(draft, path.parent, only=lambda key: True)
    if (parent := draft.values.pop("extends", None)) is None:
        return draft
    place = f"{draft.origin(('extends',))}: extends"
    try:
        parent_path = locate_yaml(str(parent), SHIPPED, "recipe", path.parent)
    except SublangError as error:
        raise SublangError(f"{place}: {error}") from None
    if parent_path.resolve() in (*children, path.resolve()):
        raise SublangError(f"{place}: {parent} leads back to this file. Remove one `extends`.")
    merged = _read_with_parents(parent_path, (*children, path.resolve()))
    for own in ("name", "description"):
        merged.values.pop(own, None)
    merged.update(draft)
    return merged


def _anchor_paths(draft: Draft, folder: Path, only: Callable[[Key], bool]) -> None:
    """Make paths absolute before merging, while it is still known which folder they are relative to."""

    def anchor(holder: Any, key: Key, is_path: Callable[[str], bool]) -> None:
        value = holder.get(key[-1]) if isinstance(holder, dict) else holder[key[-1]]
        if isinstance(value, str) and value and only(key) and is_path(value):
            holder[key[-1]] = os.path.normpath(folder / Path(value).expanduser())

    def is_folder(value: str) -> bool:  # and not a hub name
        return value.startswith((".", "~")) or (folder / value).is_dir()

    anchor(draft.values, ("model",), is_folder)
    corpus, benchmarks = draft.values.get("corpus"), draft.values.get("benchmarks")
    if isinstance(corpus, dict) and isinstance(sources := corpus.get("sources"), list):
        for index, source in enumerate(sources):
            if isinstance(source, dict):
                anchor(source, ("corpus", "sources", index, "path"), lambda value: True)
                anchor(source, ("corpus", "sources", index, "dataset"), is_folder)
    for index in range(len(benchmarks) if isinstance(benchmarks, list) else 0):
        anchor(benchmarks, ("benchmarks", index), lambda value: value.lower().endswith((".yaml", ".yml")))
