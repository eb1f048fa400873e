"""Writes a model card from the runs that made the model. It holds none of the user's text or paths."""

import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from sublang.config.phases import lay_out_phases, student_number
from sublang.config.recipe import Recipe, Source
from sublang.config.recipe_files import load_recipe
from sublang.config.typed_yaml import to_yaml
from sublang.domains.corpus import read_stats
from sublang.errors import SublangError
from sublang.eval.data.benchmark import load_benchmark, load_benchmarks
from sublang.eval.report.exports import to_markdown
from sublang.eval.report.page import template
from sublang.eval.scoring.records import Choice, RunResults
from sublang.eval.scoring.summaries import CorpusSummary, PhaseSummary, PretrainSummary
from sublang.finetune.tasks.task import Task
from sublang.inference.export import markdown
from sublang.inference.export.checks import Checked
from sublang.runtime import console
from sublang.storage.artifacts import STAGE_FORMAT, STAMP, read_json
from sublang.storage.models import ModelFiles, find_model, split_revision
from sublang.storage.privacy import without_absolute_paths
from sublang.storage.run_folder import folder_of_run

_CLASSES = {"token": "TokenClassification", "span": "QuestionAnswering", "sequence": "SequenceClassification"}


@dataclass(frozen=True)
class _SourceCredit:
    name: str  # in Markdown
    kept: int  # documents
    licence: str
    citation: str


@dataclass(frozen=True)
class _Phase:
    settings: Recipe
    corpus: CorpusSummary
    pretrain: PretrainSummary
    sources: list[_SourceCredit]
    teacher: str | None
    teacher_is_adapted: bool  # by the phases before


@dataclass(frozen=True)
class _Adaptation:
    """How the encoder was pretrained."""

    base: str
    domain: str
    from_scratch: bool
    tokenizer: str  # its mode
    phases: list[_Phase]
    guarded: list[str]  # the benchmarks that the corpus was decontaminated against
    results: RunResults | None  # None if the run stopped after pretraining


def model_card(name: str, files: ModelFiles, task: Task | None, form: str, checked: Checked) -> str:
    run = folder_of_run(files.folder)
    tuning = _results(run) if task and (files.folder / STAMP).is_file() else None
    benchmark, choice = _choice_of(files.folder, run, tuning)
    if tuning and tuning.run.command == "run":  # a model in best/
        adapted = run / "model" if choice and choice.encoder != tuning.models[0] else None
        start = tuning.run.base_model or files.name
        if choice and choice.start:
            adapted = run / choice.start_folder if choice.start_folder else None
            start = choice.start
        tuning = tuning if choice else None
    else:
        adapted = _start_of(tuning) if tuning else files.folder.resolve()
        start = tuning.models[0] if tuning else files.name
    adaptation = _adaptation(adapted) if adapted else None
    base = adaptation.base if adaptation else start
    repository, _ = split_revision(base)
    is_public = _is_public(base)
    if tuning:
        tuning = _renamed(tuning, name, benchmark, choice)
    if not (tuning or adaptation):
        console.warn(f"{files.name} is not in the folder of a sublang run, so its card has no sources and no scores.")
    elif adaptation and any(not each.licence for phase in adaptation.phases for each in phase.sources):
        console.warn("a source's licence is not stated. Give it in the recipe, or fill it in in the card, README.md.")

    head = {
        "library_name": {"onnx": "onnx", "int8": "onnx", "huggingface": "transformers"}.get(form, form),
        "pipeline_tag": task.kind.pipeline_tag if task else "feature-extraction",
        "tags": ["sublang", *([re.sub(r"[^\w .,+-]+", "_", adaptation.domain)] if adaptation else [])],
    } | ({"base_model": repository} if is_public and not (adaptation and adaptation.from_scratch) else {})
    body = template("card.md.jinja", __file__).render(
        name=name,
        form=form,
        checked=checked,
        task=task,
        head=_CLASSES.get(task.head, "") if task else "",
        base=_public_name(base),
        adaptation=adaptation,
        tuning=tuning,
        teacher=_teacher_of(tuning),
        choice=choice,
        note=_note_of(task) if task else "",
        table=to_markdown,
        text=markdown.text,
        code=markdown.code,
        version=version("sublang"),
    )
    return f"---\n{to_yaml(head)}---\n\n{without_absolute_paths(body)}\n"


def _note_of(task: Task) -> str:
    """The task's advice for other runtimes. It may quote the prefixes, which are the user's text."""
    prefixes = {
        f"`{prefix}`": markdown.code(prefix) for prefix in (task.embedding.query_prefix, task.embedding.passage_prefix)
    }
    return re.sub("|".join(map(re.escape, prefixes)), lambda found: prefixes[found[0]], task.card_note)


def _results(run: Path) -> RunResults | None:
    return RunResults.read(run) if (run / "results.json").is_file() else None


def _choice_of(folder: Path, run: Path, results: RunResults | None) -> tuple[str | None, Choice | None]:
    """The benchmark for which the model in `folder` was kept, and that choice. Stored results may lack it."""
    kept = [(name, choice) for name in results.best for choice in results.choices_of(name)] if results else []
    return next(((name, each) for name, each in kept if run / each.folder == folder.resolve()), (None, None))


def _renamed(results: RunResults, name: str, benchmark: str | None, choice: Choice | None) -> RunResults:
    """Keep the model's own row, under `name`. The results list it by the path that fine-tuning started from."""
    rows = [row for row in results.results if not choice or (row.benchmark, row.model) == (benchmark, choice.model)]
    about = results.benchmarks[rows[0].benchmark].model_copy(update={"unchecked": []})  # the card says so itself
    own = {
        "results": [row.model_copy(update={"model": name}) for row in rows],
        "benchmarks": {rows[0].benchmark: about if rows[0].taught_by else about.model_copy(update={"unlabelled": {}})},
    }
    return results.model_copy(update=own | {"comparisons": [], "overall": [], "pretrain": None, "earlier": []})


def _teacher_of(tuning: RunResults | None) -> str | None:
    """The name of the other model that taught a student, whose terms apply too. A folder is named without its path."""
    if not (tuning and tuning.results[0].taught_by):
        return None
    teacher, other, _ = tuning.results[0].taught_by[0].rpartition(" (teacher)")
    return _public_name(teacher) if other else None


def _public_name(name: str) -> str:
    return name if _is_public(name) else Path(name).name


def _is_public(name: str) -> bool:
    repository, _ = split_revision(name)
    return bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", repository)) and not Path(name).exists()


def _start_of(tuning: RunResults) -> Path | None:
    """The folder that fine-tuning started from, if it still holds that model."""
    if (start := tuning.run.start) is None:
        return None
    with suppress(SublangError):
        lowercase = tuning.run.settings.get("tokenizer", {}).get("lowercase")
        if find_model(start, lowercase).fingerprint in tuning.run.fingerprints["models"].values():
            return Path(start)
    console.warn(f"{start} has moved or changed, so the card cannot say what it was trained on.")
    return None


def _adaptation(folder: Path) -> _Adaptation | None:
    """Read how the model in `folder` was pretrained. None if it is not in a run folder."""
    run = folder.parent
    if not ((folder / STAMP).is_file() and (run / "recipe.yaml").is_file() and (run / "corpus").is_dir()):
        return None
    if not read_json(folder / STAMP, STAGE_FORMAT)["summary"]:  # a copy of the base
        return None
    results = _results(run)
    if results and results.corpus and results.pretrain and results.pretrain == _pretraining(folder):
        recipe = Recipe.model_validate(results.run.settings)
        summaries = [*results.earlier, PhaseSummary(corpus=results.corpus, pretrain=results.pretrain)]
    else:  # it stopped after pretraining
        recipe, results = load_recipe(str(run / "recipe.yaml")), None
        summaries = [
            PhaseSummary(corpus=CorpusSummary(**read_stats(out / "corpus")), pretrain=_pretraining(out / "model"))
            for out in (phase.out for phase in lay_out_phases(recipe, run))
        ]
    guarded = list(results.benchmarks) if results else [name for each in recipe.benchmarks for name in _names(each)]
    further = [name for each in recipe.corpus.decontaminate.benchmarks for name in _names(each)]
    guarded = list(dict.fromkeys([*guarded, *further]))
    phases = []
    laid_out = lay_out_phases(recipe, run)
    for phase, summary in zip(laid_out, summaries, strict=True):
        settings = phase.stand_in
        sources = map(_credit, settings.corpus.all_sources, (source.kept for source in summary.corpus.sources))
        teacher = settings.pretrain.first_teacher
        teacher = _public_name(teacher) if teacher and summary.pretrain.teacher else None
        is_adapted = settings.pretrain.teacher != phase.recipe.pretrain.teacher
        phases.append(_Phase(settings, summary.corpus, summary.pretrain, list(sources), teacher, is_adapted))
    start = laid_out[student_number(laid_out)].stand_in
    from_scratch = start.from_scratch is not None
    return _Adaptation(start.base, recipe.domain, from_scratch, start.tokenizer.mode, phases, guarded, results)


def _pretraining(model: Path) -> PretrainSummary:
    return PretrainSummary(**read_json(model / STAMP, STAGE_FORMAT)["summary"])


def _names(benchmark: str) -> list[str]:
    try:
        return [each.name for each in load_benchmarks([benchmark])]
    except SublangError:  # its files have moved since
        return [Path(benchmark).stem]


def _credit(source: Source, kept: int) -> _SourceCredit:
    licence, citation = source.licence, source.citation
    if source.benchmark:
        name = f"the training text of {markdown.text(Path(source.benchmark).stem)}"
        if not Path(source.benchmark).is_absolute() or Path(source.benchmark).is_file():
            own = load_benchmark(source.benchmark)
            licence, citation = licence or own.licence, citation or own.citation
    elif source.dataset and not Path(source.dataset).is_absolute():
        name = markdown.text(source.dataset + (f" at {source.revision[:12]}" if source.revision else ""))
    else:
        name = f"local files, {markdown.code(Path(source.path or str(source.dataset)).name)}"
    return _SourceCredit(name, kept, licence, citation)
