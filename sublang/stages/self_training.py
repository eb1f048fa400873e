"""The stages of self-training: the unlabelled passages, each teacher's labels for them, and then the student."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sublang.config.finetuning import SelfTraining
from sublang.config.recipe import Source
from sublang.domains import uncurated
from sublang.domains.corpus import read_corpus
from sublang.domains.curation.cleaning import clean, redactions
from sublang.domains.sources import describe_source
from sublang.errors import SublangError
from sublang.eval.data.readers.reading import Reading
from sublang.eval.scoring.outcomes import STUDENT_SUFFIX
from sublang.finetune.inputs import read_task_file
from sublang.finetune.predictions import Input
from sublang.finetune.tasks import task_class
from sublang.finetune.tasks.task import Task
from sublang.runtime import console
from sublang.stages.code_versions import versioned_stage
from sublang.stages.finetuning import PASSAGES, Lesson, build_labels
from sublang.stages.trials import BenchmarkSetup, Trials
from sublang.stages.workload import own_teachers, teacher_settings
from sublang.storage.artifacts import Stage, write_log
from sublang.storage.models import find_model


def check_self_training(name: str, settings: SelfTraining, has_corpus: bool) -> None:
    """Refuse now what would fail only after the teachers have trained."""
    if not (settings.unlabelled or has_corpus):
        raise SublangError(
            f"{name}: finetune.self_training: there is no unlabelled text. Name it with --unlabelled, "
            "or in finetune.self_training.unlabelled."
        )
    _identity_of(settings.unlabelled)


def passages_stage(on: BenchmarkSetup, settings: SelfTraining, any_model: Trials) -> Stage | str:
    """Choose the unlabelled passages. If there can be none, return the reason."""
    name, corpus = on.benchmark.name, on.shared.corpus
    if not getattr(task_class(on.splits.scoring), "self_trains", False):
        return f"no student was trained, because self-training does not serve {on.benchmark.kind} tasks."
    text = _identity_of(settings.unlabelled) or (corpus and corpus.summary["fingerprint"])
    chosen = on.settings.model_dump(include={"train_size", "folds"}) | {"passages": settings.passages}
    inputs = {"benchmark": on.identity, "unlabelled text": text}
    if settings.unlabelled and on.shared.redact:
        chosen["redact"] = sorted(on.shared.redact)
    folder = on.shared.out / "self_training" / name / "passages"
    stage = versioned_stage("passages", f"{name}, passages", folder, {"finetune": chosen, "inputs": inputs})
    if not stage.finished:
        _build_passages(stage, on, settings, any_model.finetunes[0].prepared.task)
    console.note(f"{stage.name}: {console.counted(stage.summary)}")
    if stage.summary["passages"]:
        return stage
    if stage.summary.get("documents"):
        return "no student was trained, because all the unlabelled text is labelled already or is dev or test text."
    return (
        "no student was trained, because it found no unlabelled examples. For questions, pairs and relations, give "
        "a task file without labels in finetune.self_training.unlabelled."
    )


def _identity_of(paths: Sequence[str]) -> list[dict[str, Any]]:
    return [describe_source(Source.model_validate({"path": str(Path(each).absolute())})) for each in paths]


def _build_passages(stage: Stage, on: BenchmarkSetup, settings: SelfTraining, task: Any) -> None:
    from sublang.finetune.selection.passages import choose_passages

    notes: Counter[str] = Counter()
    # In cross-validation every example is held out somewhere, and one set of passages serves all folds.
    held_out = [*(on.splits.train if on.used.folds else ()), *on.splits.dev, *on.splits.test]
    documents = _documents(task, settings.unlabelled, on.shared.corpus, notes)
    if settings.unlabelled and on.shared.redact:
        documents = _redacted(documents, on.shared.redact, notes)
    passages, counts = choose_passages(task, documents, on.used.train, held_out, settings.passages)
    with stage.building() as (folder, summary):
        write_log(
            folder / PASSAGES, ({"id": each.id, "text": each.text, "question": each.question} for each in passages)
        )
        summary.update(counts | dict(+notes))


def _documents(task: Task, paths: Sequence[str], corpus: Stage | None, notes: Counter[str]) -> Iterator[Input]:
    for path in paths:
        if task.reads_task_files:
            yield from read_task_file(task, path, Reading.model_validate({}), notes)
        else:
            yield from (Input(each.id, each.text) for each in uncurated.read_documents(path, (), notes))
    if not paths and corpus and not task.needs_question:
        yield from (Input(each.id, each.text) for each in read_corpus(corpus.folder))


def _redacted(documents: Iterator[Input], kinds: Sequence[str], notes: Counter[str]) -> Iterator[Input]:
    steps = redactions(kinds)
    for document in documents:
        question = document.question and clean(document.question, steps, notes)
        yield replace(document, text=clean(document.text, steps, notes), question=question)


def other_teacher(on: BenchmarkSetup, settings: SelfTraining) -> Trials | None:
    """Return the fine-tunes of the teacher, if it is another model."""
    if settings.teacher is None:
        return None
    return Trials(on, f"{settings.teacher} (teacher)", find_model(settings.teacher), teacher_settings(on.settings))


def student_of(plain: Trials, teacher: Trials | None, passages: Stage) -> Trials:
    """Train the teachers, have them label the passages, and return the student's fine-tunes, which are yet to run."""
    on, teacher = plain.on, teacher or plain
    count = own_teachers(on.settings) if teacher is plain else len(teacher.seeds)
    teacher.train(seeds := range(teacher.seeds[0], teacher.seeds[0] + count))
    by_seed = [_labels(teacher, seed, passages) for seed in seeds]
    lessons = [Lesson(passages, own) for own in zip(*by_seed, strict=True)]
    own = plain.settings.model_copy(update={"learning_rate": plain.rate, "seeds": on.settings.seeds})
    taught_by = [f"{teacher.name}, seed {seed}" for seed in seeds]
    return Trials(on, plain.name + STUDENT_SUFFIX, plain.model, own, lessons, taught_by)


def _labels(teacher: Trials, seed: int, passages: Stage) -> list[Stage]:
    """Return a stage of labels for each fold, built from one of the teacher's seeds."""
    stages = []
    for trained in teacher.stages(seed):
        inputs = {"teacher": trained.key, "passages": passages.key}
        stage = versioned_stage("labels", f"{trained.name}, labelling", passages.folder, {"inputs": inputs})
        stages.append(stage := replace(stage, folder=passages.folder.with_name("labels") / stage.key))
        if not stage.finished:
            teacher.need_model(trained)
            teacher.on.in_worker(build_labels, stage, trained, passages, teacher.settings.precision)
    return stages
