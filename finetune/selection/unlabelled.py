"""The unlabelled text that students learn from: the files that the settings name, or else the run's corpus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from sublang.finetune.inputs import read_task_file
from sublang.finetune.predictions import Input
from sublang.finetune.tasks.task import Task
from sublang.storage.artifacts import Stage


@dataclass(frozen=True)
class Unlabelled:
    corpus: Stage | None = None
    redact: Sequence[str] = ()  # what is redacted from the corpus, and so from any other text that a student reads

    def described(self, settings: SelfTraining) -> dict[str, Any]:
        if settings.unlabelled:
            return {"unlabelled text": _described(settings.unlabelled), "redaction": sorted(self.redact)}
        return {"unlabelled text": self.corpus and self.corpus.summary["fingerprint"]}

    def documents(self, settings: SelfTraining, task: Task, notes: Counter[str]) -> Iterator[Input]:
        if not settings.unlabelled and self.corpus and not task.needs_question:
            yield from (Input(document.id, document.text) for document in read_corpus(self.corpus.folder))
        steps = redactions(self.redact)
        for path in settings.unlabelled:
            for document in _read(path, task, notes):
                question = document.question and clean(document.question, steps, notes)
                yield replace(document, text=clean(document.text, steps, notes), question=question)


def check_unlabelled(benchmark: str, settings: SelfTraining, has_corpus: bool) -> None:
    """Refuse now what would fail only after the teachers have trained."""
    if not (settings.unlabelled or has_corpus):
        raise SublangError(
            f"{benchmark}: finetune.self_training: there is no unlabelled text. Name it with --unlabelled, "
            "or in finetune.self_training.unlabelled."
        )
    _described(settings.unlabelled)


def _described(paths: Sequence[str]) -> list[dict[str, Any]]:
    return [describe_source(Source.model_validate({"path": str(Path(path).absolute())})) for path in paths]


def _read(path: str, task: Task, notes: Counter[str]) -> Iterator[Input]:
    if task.reads_task_files:
        yield from read_task_file(task, path, Reading.model_validate({}), notes)
    else:
        yield from (Input(document.id, document.text) for document in uncurated.read_documents(path, (), notes))
