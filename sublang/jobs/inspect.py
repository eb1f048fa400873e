"""`sublang inspect`: reads a file as the stages would, and returns its records or a summary with checks of them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sublang.config import recipe_files
from sublang.config.kinds import KINDS
from sublang.config.recipe import Recipe
from sublang.config.recipe_files import load_recipe
from sublang.config.typed_yaml import Overrides, from_assignments, read_yaml
from sublang.domains.uncurated import read_documents
from sublang.errors import SublangError
from sublang.eval.checks import BySplit, check_data
from sublang.eval.data import benchmark as benchmarks
from sublang.eval.data.benchmark import load_benchmark, load_benchmarks
from sublang.eval.data.readers import read_examples
from sublang.eval.data.readers.reading import Reading
from sublang.eval.data.splits import read_splits
from sublang.eval.kind import find_kind
from sublang.finetune.tasks.task import DEFAULT_WINDOW
from sublang.storage.models import find_model

_TOKENS_PER_WORD = 1.2  # counting each punctuation mark as a word


@dataclass(frozen=True)
class FileSummary:
    """What was read from a corpus, a task file or a benchmark."""

    kind: str
    totals: Mapping[str, int]  # the records, and what else counts for this kind of file, such as words
    notes: Mapping[str, int]  # the formats that were met, and whatever was guessed, repaired or left out
    labels: Mapping[str, int] = field(default_factory=dict)  # the commonest first
    checks: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()

    def record(self) -> dict[str, Any]:
        """Returns the summary as the command prints it."""
        labels = {"labels": dict(self.labels)} if self.labels else {}
        return {"kind": self.kind, **self.totals, **labels, **self.notes, **self.checks}


@dataclass(frozen=True)
class RecipeSummary:
    """A recipe with every default filled in, and the warnings about those of its benchmarks that are local files."""

    recipe: Recipe
    warnings: Sequence[str] = ()

    def record(self) -> dict[str, Any]:
        return self.recipe.model_dump()


def kind_of(name: str) -> str:
    """Tells a recipe from a benchmark, by a YAML file's keys or by a shipped name."""
    if Path(name).suffix.lower() in (".yaml", ".yml") and Path(name).is_file():
        return "benchmark" if read_yaml(Path(name)).values.keys() & {"kind", "train", "test"} else "recipe"
    for kind, folder in {"benchmark": benchmarks.SHIPPED, "recipe": recipe_files.SHIPPED}.items():
        if not Path(name).exists() and (folder / f"{name}.yaml").is_file():
            return kind
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        raise SublangError(f"{name}: no such file. Check the path.")
    raise SublangError(f"--kind: say what {name} holds: corpus, or labelled examples of {', '.join(KINDS)}.")


def inspect(name: str, kind: str, overrides: Overrides = (), model: str | None = None) -> FileSummary | RecipeSummary:
    """Summarises a file. `kind` is `corpus`, `benchmark`, `recipe` or a task kind. `model` counts the tokens."""
    if model and kind in ("recipe", "corpus"):
        raise SublangError(f"--model: it measures labelled examples, and this is a {kind}. Leave it out.")
    if kind == "recipe":
        recipe = load_recipe(name, overrides)
        return RecipeSummary(recipe, list(_recipe_warnings(recipe)))
    totals, labels, notes = Counter(records=0), Counter[str](), Counter[str]()
    if kind == "corpus":
        for document in read_documents(name, overrides, notes):
            totals.update(records=1, characters=len(document.text), empty=int(not document.text.strip()))
        return FileSummary(kind, totals, notes)
    task_kind, splits = _read_examples(name, kind, overrides, notes)
    own, examples = find_kind(task_kind), [each for split in splits.values() for each in split]
    totals.update(
        {"records": len(examples)} | {split: len(each) for split, each in splits.items() if kind == "benchmark"}
    )
    for example in examples:
        totals.update(own.counts(example))
        labels.update(own.counted_labels(example))
    check = check_data(own, splits, notes)
    found = [*check.warnings(), *(line for split in splits.items() for line in own.warnings(*split))]
    checks = check.record() | {"tokens": _lengths(examples, model), "warnings": found}
    return FileSummary(kind, totals, notes, dict(labels.most_common()), checks, [f"{name}: {line}" for line in found])


def read_records(name: str, kind: str, overrides: Overrides, notes: Counter[str]) -> Iterator[dict[str, Any]]:
    """Yields every record of a file. `notes` gains the formats that were met, and whatever was guessed or left out."""
    if kind == "recipe":
        return iter([load_recipe(name, overrides).model_dump()])
    if kind == "corpus":
        return ({"id": each.id, "text": each.text} for each in read_documents(name, overrides, notes))
    _, splits = _read_examples(name, kind, overrides, notes)
    return (
        ({"split": split} if kind == "benchmark" else {}) | each.record() for split in splits for each in splits[split]
    )


def _read_examples(name: str, kind: str, overrides: Overrides, notes: Counter[str]) -> tuple[str, BySplit]:
    """Returns the task kind, and the examples by split. A task file is one split."""
    if kind != "benchmark":
        return kind, {"all": read_examples(Path(name), kind, from_assignments(Reading, overrides), notes)}
    splits = read_splits(load_benchmark(name, overrides))
    notes.update(splits.notes)
    return splits.scoring.kind, splits.by_name


def _recipe_warnings(recipe: Recipe) -> Iterator[str]:
    """A benchmark that would have to be downloaded is left alone, and one that cannot be read is only reported."""
    for name in recipe.benchmarks:
        try:
            for each in load_benchmarks([name]):
                if not (each.download or each.dataset):
                    splits = read_splits(each)
                    check = check_data(find_kind(each.kind), splits.by_name, splits.notes)
                    yield from (f"{each.name}: {line}" for line in check.warnings())
        except SublangError as error:
            yield str(error)


def _lengths(examples: Sequence[Any], model: str | None) -> dict[str, Any]:
    """Compares the examples' lengths with the window, in the model's tokens or else by a rough count."""
    texts, window = [" ".join(each.texts) for each in examples], DEFAULT_WINDOW
    if model:
        from sublang.domains.tokenizer.vocabulary import Vocabulary, encode_ids

        files = find_model(model, weights=False)
        vocabulary, window = Vocabulary.load(files.folder, files.lowercase), min(files.max_length or window, window)
        frames = (vocabulary.pair if len(each.texts) > 1 else vocabulary.single for each in examples)
        lengths = np.array(
            [len(ids) + frame.size for ids, frame in zip(encode_ids(vocabulary.backend, texts), frames, strict=True)]
        )
    else:
        lengths = np.array([round(_TOKENS_PER_WORD * len(re.findall(r"\w+|\S", each))) + 2 for each in texts])
    return {
        "counted_by": model or "estimate",
        "median": int(np.median(lengths)),
        "longest": int(lengths.max()),
        "window": window,
        "over_the_window": int((lengths > window).sum()),
    }
