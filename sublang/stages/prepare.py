"""Builds the stages before training: the corpus, the tokenizer and the token store."""

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from sublang.domains.document import Document
from sublang.eval.data.benchmark import Benchmark, load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.eval.scoring.summaries import SourceCounts
from sublang.runtime import console
from sublang.stages.dashboard import corpus_dataset
from sublang.stages.keys import Plan, cross_validated_names
from sublang.storage.artifacts import STAMP, WORK, Stage, fingerprint, flush_folder
from sublang.storage.code_versions import code_version
from sublang.storage.publishing import link
from sublang.storage.run_folder import versions_in
from sublang.storage.tracking import Run

# Fills a stage's folder and returns its summary. The second folder is for partial work, which survives an interrupt.
Build = Callable[[Plan, Path, Path], dict[str, Any]]


def corpus_stage(plan: Plan, parent: Run | None) -> None:
    _ensure(plan, plan.corpus, parent, make_corpus)
    if parent:
        parent.log_datasets([corpus_dataset(plan)])
    if (plan.corpus.settings.get("version") or 1) < code_version("corpus"):
        console.warn(
            f"corpus: kept, so that this run can finish, although {plan.corpus.reasons[code_version('corpus')]} now. "
            "The first command after it has finished builds it again, and pretrains again if the text has changed."
        )


def tokenizer_stages(plan: Plan, parent: Run | None) -> None:
    _ensure(plan, plan.tokenizer, parent, make_tokenizer)
    _ensure(plan, plan.tokens, parent, make_tokens)
    if plan.recipe.from_scratch is not None:
        _ensure(plan, plan.initial, parent, make_initial)


def make_corpus(plan: Plan, folder: Path, work: Path) -> dict[str, Any]:
    from sublang.domains.corpus import Inputs, build_corpus
    from sublang.domains.tokenizer.vocabulary import Vocabulary

    def save_tokenizer(path: Path) -> None:
        Vocabulary.load(plan.base.folder, plan.base.lowercase).backend.save(str(path))

    settings, guarded = plan.recipe.corpus, {}
    for benchmark in plan.guarded:
        splits = read_splits(benchmark)
        scored_whole = benchmark.name in cross_validated_names(plan.recipe, plan.benchmarks)
        for split in ("train", "dev", "test") if scored_whole else ("dev", "test"):
            for example in getattr(splits, split):
                guarded.update(dict.fromkeys(example.texts, f"{benchmark.name} {split} {example.id}"))
    training_text = {name: _training_text(load_benchmark(name)) for name in settings.source_benchmarks}
    stats = build_corpus(settings, Inputs(guarded, training_text, save_tokenizer), folder, work)

    dropped = ", ".join(f"{count:,} {reason}" for reason, count in stats["dropped"].items())
    console.note(
        f"corpus: kept {stats['kept']:,} of {stats['read']:,} documents" + (f"; dropped {dropped}" if dropped else "")
    )
    worrying = (
        "files_skipped",
        "files_read_as",
        "undecodable",
        "pdf",
        "unknown_symbols",
        "elements_left_out_embedded",
        "tables_with",
        "attachments_left_out_pdf",
    )
    if odd := {what: n for what, n in stats["notes"].items() if what.startswith(worrying)}:
        console.warn(f"corpus: {console.counted(odd)}")
    if scans := stats["dropped"].get("no_text_layer"):
        console.warn(f"corpus: PDFs with no text layer, such as scans: {scans:,}. Run OCR on them to use them.")
    for index, (source, counts) in enumerate(zip(settings.all_sources, stats["sources"], strict=True)):
        if line := SourceCounts(**counts).decontamination:
            console.note(f"corpus: {source.title}: {line}")
        if not counts["kept"]:
            console.warn(f"corpus: nothing is left of source {index}; corpus/dropped.jsonl says why.")
    return {name: value for name, value in stats.items() if name != "format"}


def _training_text(benchmark: Benchmark) -> list[Document]:
    """A benchmark's training text as documents, without labels and without the examples set aside for dev."""
    texts = {
        text: f"{benchmark.name}:{each.id}:{at}"
        for each in read_splits(benchmark).train
        for at, text in enumerate(each.texts)
    }
    return [Document(identifier, text) for text, identifier in texts.items()]


def make_tokenizer(plan: Plan, folder: Path, work: Path) -> dict[str, Any]:
    from sublang.domains.tokenizer.building import build_tokenizer

    recipe = plan.recipe
    summary = build_tokenizer(recipe.tokenizer, plan.base, plan.corpus.folder, len(recipe.corpus.sources), folder)
    return summary | {"fingerprint": fingerprint([folder / "tokenizer.json"])}


def make_tokens(plan: Plan, folder: Path, work: Path) -> dict[str, Any]:
    from sublang.domains.executors import Executor
    from sublang.domains.store import build_store
    from sublang.domains.tokenizer.vocabulary import Vocabulary

    vocabulary = Vocabulary.load(plan.tokenizer.folder)
    with_text = plan.teacher is not None
    stored = build_store(plan.corpus.folder, vocabulary, Executor(plan.recipe.corpus, work), folder, with_text)
    console.note(f"tokens: {stored['train']['tokens']:,} to train on, {stored['heldout']['tokens']:,} held out")
    return {name: stored[name] for name in ("train", "heldout", "dropped")}


def make_initial(plan: Plan, folder: Path, work: Path) -> dict[str, Any]:
    from sublang.encoder.scratch import scratch_config, write_random_model
    from sublang.pretrain.objectives import OBJECTIVES

    recipe = plan.recipe
    config, head = (
        scratch_config(plan.base.config, recipe.from_scratch or {}),
        OBJECTIVES[recipe.pretrain.objective].head,
    )
    return {"parameters": write_random_model(config, head, plan.tokenizer.folder, recipe.seed, folder)}


def _ensure(plan: Plan, stage: Stage, parent: Run | None, build: Build) -> None:
    """Reuse, copy or build a stage. With no `parent` it is not logged now, but when a run reuses it."""
    with parent.child(stage.name, stage.key, {"stage": stage.name}, stage.settings) if parent else nullcontext() as run:
        siblings = (replace(stage, folder=out / stage.folder.name) for out in plan.siblings)
        if stage.finished:
            stage.tidy()  # a kill at the very end may have left its work there
            console.note(f"{stage.name}: reused")
        elif sibling := next((each for each in siblings if each.finished), None):
            with stage.building(sibling.versions) as (folder, summary):
                shutil.rmtree(folder / WORK, ignore_errors=True)  # of a build that was stopped here
                unshared = shutil.ignore_patterns(WORK, STAMP)
                shutil.copytree(sibling.folder, folder, ignore=unshared, copy_function=link, dirs_exist_ok=True)
                summary.update(sibling.summary)
            console.note(f"{stage.name}: shared with {sibling.folder.parent.name}")
        else:
            with stage.building() as (folder, summary):
                summary.update(_build_without_work(plan, replace(stage, folder=folder), build))
        if run:
            run.log_numbers(stage.summary, stage.name)
            run.log_versions(versions_in(plan.out, [stage.versions]))


def _build_without_work(plan: Plan, hidden: Stage, build: Build) -> dict[str, Any]:
    """Build a stage in its hidden folder, and remove its work, which holds unredacted text, before it is renamed.

    The folder is stamped first. So a run that is killed during the removal finds it complete, and needs no work.
    """
    work = hidden.folder / WORK
    if not hidden.finished:
        work.mkdir(exist_ok=True)
        summary = build(plan, hidden.folder, work)
        flush_folder(hidden.folder)
        hidden.write_stamp(hidden.folder, summary)
    shutil.rmtree(work, ignore_errors=True)
    return hidden.summary
