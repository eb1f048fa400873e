"""`sublang init`: writes a commented recipe for a folder of text, and a benchmark file for a table of labels."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sublang.config.catalogue import large_encoders
from sublang.config.kinds import DEFAULT_KIND, KINDS
from sublang.config.recipe import Clean
from sublang.config.recipe_files import load_recipe
from sublang.config.typed_yaml import Override, Overrides, from_assignments, to_inline_yaml
from sublang.domains.curation.cleaning import steps_of
from sublang.errors import SublangError
from sublang.eval.checks import check_data, label_separator
from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.readers import read_examples
from sublang.eval.data.readers import read_records as read_task_records
from sublang.eval.data.splits import Splits, read_splits, warn_about_data
from sublang.eval.kind import Kind, find_kind
from sublang.eval.report.page import template
from sublang.finetune.tasks import task_class
from sublang.jobs.budget import PAYING_MLM_TOKENS, Budget, Means, seconds_in, spend
from sublang.jobs.inspect import read_records
from sublang.runtime import console
from sublang.storage.artifacts import write_text

_CORPUS_SHARE = 0.1  # of the time, at most
_FOLDS, _FEWEST_TESTED, _FEWEST_OF_A_LABEL, _MOST_IN_FOLDS = 3, 200, 10, 3000
_FEWEST_SINGLE = 0.1  # the share of measurements that occur only once
_READ_CHARACTERS, _TRIED_CHARACTERS = 50_000_000, 1_000_000
_CHARACTERS_PER_TOKEN = 4.5
# Steps that can do harm are off: `$` and `*1349` mean other things in other fields, and some want their references.
_CLEANING = {
    "whitespace": True,
    "hyphenation": True,
    "page_furniture": True,
    "references": False,
    "copyright": False,
    "latex": False,
    "star_pagination": False,
}


@dataclass(frozen=True)
class InitResult:
    """The files that `init` wrote."""

    recipe: Path
    benchmark: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [self.recipe, *filter(None, [self.benchmark])]


@dataclass(frozen=True)
class _Survey:
    """The size of the user's text, and how many documents each cleaning step would change."""

    documents: int
    tokens: int  # roughly
    whole: bool  # whether all of it was read
    tried: int  # documents that each cleaning step was tried on
    changed: Counter[str]


@dataclass(frozen=True)
class _Task:
    benchmark: Benchmark
    splits: Splits


@dataclass(frozen=True)
class _Plan:
    budget: Budget
    means: Means
    seconds: float  # that it will take
    skipped: list[str]  # encoders that cannot be downloaded
    max_documents: int | None
    task_weight: float


def init(
    folder: str,
    out: Path | None,
    labels: Path | None,
    kind: str | None,
    model: str | None,
    overrides: Overrides,
    domain: str | None,
    time: str,
) -> InitResult:
    """Writes the recipe, and with `labels` a benchmark file beside it. `overrides` set that file's keys."""
    seconds = seconds_in(time)
    large_encoders(domain)  # refuses an unknown one
    name = re.sub(r"[^\w.-]+", "-", Path(re.split(r"[*?\[]", folder)[0]).resolve().stem).strip(".-") or "domain"
    out = out or Path(f"{name}.yaml")
    written = [out, out.with_name(f"{out.stem}-labels.yaml")][: 1 + bool(labels)]
    if out.suffix not in (".yaml", ".yml"):
        raise SublangError(f"--out {out}: a recipe is a YAML file. End its name in .yaml.")
    if taken := next(filter(Path.exists, written), None):
        raise SublangError(f"{taken}: it exists already. Remove it, or give another name with --out.")
    if overrides and not labels:
        raise SublangError("--set: it takes the keys of the benchmark that --labels makes. Edit the recipe instead.")
    if Path.cwd().is_relative_to(Path(folder).resolve()):
        raise SublangError(f"{folder}: the run would be written into it, and read as text. Work from outside it.")

    def from_recipe(path: str | Path) -> str:
        return str(path) if Path(path).is_absolute() else os.path.relpath(path, out.parent)

    def model_name(name: str) -> str:
        return os.path.join(".", from_recipe(name)) if Path(name).is_dir() else name  # noqa: PTH118 - keeps "./"

    survey = _survey(folder)
    task = _task(labels, kind, overrides) if labels else None
    plan = _plan(folder, survey, task, model, domain, seconds)
    recipe = template("recipe.yaml.jinja", __file__).render(
        domain=domain or out.stem,
        source=from_recipe(folder),
        survey=survey,
        cleaning=_CLEANING,
        plan=plan,
        time=time,
        model_name=model_name,
        paying_tokens=PAYING_MLM_TOKENS,
        benchmark=written[1].name if labels else None,
        quoted=to_inline_yaml,
    )
    texts = []
    if task:
        keys = task.benchmark.model_dump(exclude_defaults=True)
        keys = {key: from_recipe(value) if key in ("train", "dev", "test") else value for key, value in keys.items()}
        page = template("benchmark.yaml.jinja", __file__)
        texts.append(page.render(keys=keys, splits=task.splits, quoted=to_inline_yaml))
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, text in zip(written, [recipe, *texts], strict=True):
        write_text(path, text.rstrip() + "\n")
    load_recipe(str(out))
    return InitResult(*written)


def _plan(
    folder: str, survey: _Survey, task: _Task | None, model: str | None, domain: str | None, seconds: float
) -> _Plan:
    from sublang.jobs.durations import CORPUS_BYTES_A_SECOND, size_of
    from sublang.jobs.machine import Machine

    counted = survey.tokens * _CHARACTERS_PER_TOKEN
    whole = counted if survey.whole else max(size_of([folder]), counted)
    used = min(whole, _CORPUS_SHARE * seconds * CORPUS_BYTES_A_SECOND)
    max_documents = max(round(survey.documents * used / counted), 2) if used < whole else None
    machine = Machine.of(model, domain, used, (task.benchmark, task.splits) if task else None)
    large = tuple(encoder.name for encoder in machine.large)
    means = Means(machine.model.name, large, bool(model), machine.has_gpu, round(used / _CHARACTERS_PER_TOKEN))
    task_tokens = 0.0
    if task:
        train = task.splits.train
        task_tokens = sum(len(text) for example in train for text in example.texts) / _CHARACTERS_PER_TOKEN
        means = replace(
            means,
            large_layers=min((encoder.layers for encoder in machine.large), default=0),
            examples=len(train),
            epoch_steps=machine.epoch_steps(),
            self_trains=_learns_from_documents(task.splits),
            small_test=bool(task.benchmark.test_share) and _too_small(task.splits),
        )
    budget = spend(seconds, means, machine.seconds)
    needed = machine.seconds(budget)
    if needed > seconds:
        console.warn(f"--time: the shortest useful run takes about {needed / 60:.1f} minutes here.")
    else:
        console.note(f"the run will take about {needed / 60:.0f} minutes here")
    task_weight = budget.task_weight(task_tokens)
    return _Plan(budget, means, needed, list(machine.skipped), max_documents, task_weight)


def _too_small(splits: Splits) -> bool:
    """Whether a score on the test set would be mostly luck, though there are enough documents to cross-validate."""
    every = [example for own in splits.by_name.values() for example in own]
    whole, tested = (Counter(label for each in own for label in each.classes) for own in (every, splits.test))
    # Folds do little for a label that is scarce in the whole file, and cost much on a large one.
    scarce = any(tested[label] < _FEWEST_OF_A_LABEL <= count for label, count in whole.items())
    small = len(splits.test) < _FEWEST_TESTED or (scarce and len(every) <= _MOST_IN_FOLDS)
    return small and len({each.document for each in every}) >= 4 * _FOLDS


def _learns_from_documents(splits: Splits) -> bool:
    """Whether a student can learn the task from plain documents, which have no questions and no marked relations."""
    plain = all(len(each.texts) == 1 and not each.is_relation for each in splits.train)
    return plain and getattr(task_class(splits.scoring), "self_trains", False)


def _survey(folder: str) -> _Survey:
    steps = steps_of(Clean.model_validate(dict.fromkeys(_CLEANING, True)))
    notes, changed, documents, characters, tried = Counter[str](), Counter[str](), 0, 0, 0
    for record in read_records(folder, "corpus", (), notes):
        if not (text := record["text"]).strip():
            continue
        if characters < _TRIED_CHARACTERS:
            tried, sample = tried + 1, text[:_TRIED_CHARACTERS]
            changed.update(name for name, step in steps.items() if step(sample) != sample)
        documents, characters = documents + 1, characters + len(text)
        if characters >= _READ_CHARACTERS:
            break
    if documents < 2:
        raise SublangError(
            f"{folder}: documents with text: {documents}, and one has to be held out. Give two or more; "
            "see what is read with `sublang inspect PATH --kind corpus`."
        )
    tokens = round(characters / _CHARACTERS_PER_TOKEN)
    console.note(f"{folder}: {documents:,} documents, about {tokens:,} tokens; {console.counted(+notes)}")
    if tokens < 100_000:
        console.warn("that is very little text to adapt to. Add more if you can.")
    return _Survey(documents, tokens, characters < _READ_CHARACTERS, tried, changed)


def _task(labels: Path, kind: str | None, overrides: Overrides) -> _Task:
    """Reads the labels as a benchmark."""
    name = re.sub(r"[^\w-]+", "_", labels.name.partition(".")[0]) or "labels"
    given: dict[str, Any] = {"name": name, "kind": kind or DEFAULT_KIND, "train": str(labels)}
    keys = {(Override.parse(each) if isinstance(each, str) else each).key[0] for each in overrides}
    if not keys & {"test", "test_ids", "test_share"}:
        given["test_share"] = 0.2
    benchmark = from_assignments(Benchmark, overrides, **given)
    if kind is None and "kind" not in keys and (recognised := _recognised(benchmark)):
        holds, benchmark = recognised
        if holds == "numbers":
            _refuse_codes(benchmark)
        console.note(f"{labels}: these are {holds}, so the kind is {benchmark.kind}. If not, --kind {DEFAULT_KIND}")
    if guessed := find_kind(benchmark.kind).guess_fields(labels, benchmark):
        console.note(f"{labels}: taking {' and '.join(f'{own} for the {key}' for key, own in guessed.items())}")
        benchmark = benchmark.model_copy(update={"fields": {**benchmark.fields, **guessed}})
    if not keys & {"label_separator", "multilabel"} and (separator := _separator_of(benchmark)):
        console.note(f'{labels}: a cell\'s labels are split at "{separator}". If they are one, --set multilabel=false')
        benchmark = benchmark.model_copy(update={"label_separator": separator})
    splits = read_splits(benchmark)
    console.note(f"{labels}: {console.counted({name: len(own) for name, own in splits.by_name.items()})}")
    warn_about_data(str(labels), splits)
    for warning in check_data(find_kind(benchmark.kind), splits.by_name, splits.notes).warnings():
        console.warn(f"{labels}: {warning}")
    return _Task(benchmark, splits)


def _recognised(benchmark: Benchmark) -> tuple[str, Benchmark] | None:
    """Returns what the file holds, and the benchmark as one of the first kind that keeps most of its labels."""
    found, guessed = [], dict[str, Any]()
    with suppress(SublangError):  # a column that looks like classes comes before one of numbers
        guessed |= find_kind(benchmark.kind).guess_fields(Path(benchmark.places["train"]), benchmark)
    for name in (each for each in KINDS if type(find_kind(each)).resemblance is not Kind.resemblance):
        fields = benchmark.fields | (guessed if "label" in find_kind(name).fields else {})
        other = benchmark.model_copy(update={"kind": name, "fields": fields})
        with suppress(SublangError):
            if own := find_kind(name).resemblance(read_examples(Path(benchmark.places["train"]), name, other)):
                found.append((own[1], (own[0], other)))
    return max(found, key=lambda each: each[0])[1] if found else None


def _refuse_codes(benchmark: Benchmark) -> None:
    """Stops at numbers that may be codes, such as 401.9. Measurements are seldom all repeated, or padded with zeros."""
    records = read_task_records(Path(benchmark.places["train"]), benchmark.kind, benchmark, Counter())
    counts = Counter(record.text("label").strip() for record in records)
    if padded := next((label for label in counts if re.match(r"0\d", label)), None):
        cause = f"{padded} has a leading zero"
    elif sum(count == 1 for count in counts.values()) < _FEWEST_SINGLE * counts.total():
        cause = "nearly every one of them occurs several times"
    else:
        return
    raise SublangError(
        f"{benchmark.train}: its labels are numbers, but {cause}, as with codes. "
        "For codes give --kind classify, and for measurements --kind regress."
    )


def _separator_of(benchmark: Benchmark) -> str | None:
    if "multilabel" not in find_kind(benchmark.kind).benchmark_keys:
        return None
    examples = read_examples(Path(benchmark.places["train"]), benchmark.kind, benchmark)
    return label_separator(Counter(label for each in examples for label in each.classes))
