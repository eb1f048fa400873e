"""A fine-tuned model as a standard Hugging Face folder, with what sublang needs to decode its outputs."""

from pathlib import Path
from typing import Any

from sublang.artifacts import read_json, write_json
from sublang.domains.vocabulary import Vocabulary, load_tokenizer
from sublang.encoder.load import load_model, quietly
from sublang.errors import SublangError
from sublang.eval.metrics import Scoring
from sublang.finetune.tasks.ner import EntityRecognition
from sublang.finetune.tasks.task import Task
from sublang.models import ModelFiles

TASK_FORMAT = 1


def save_task_model(model: Any, task: Task, base: ModelFiles, folder: Path) -> None:
    scoring = task.scoring
    if task.head == "sequence":
        model.config.problem_type = (
            "multi_label_classification"
            if scoring.multilabel
            else "single_label_classification"
            if len(task.labels) > 1
            else "regression"  # transformers then gives a choice's score as it is
        )
    with quietly():
        model.save_pretrained(folder)
    load_tokenizer(base.folder, base.lowercase).save_pretrained(folder)
    about = {"kind": scoring.kind, "multilabel": scoring.multilabel, "choices": scoring.choices, "labels": task.labels}
    write_json(
        folder / "sublang.json", {"format": TASK_FORMAT, **about, "max_length": task.max_length, **task.decoding()}
    )


def load_task_model(files: ModelFiles) -> tuple[Any, Task]:
    """An NER model that `save_task_model` wrote."""
    if not (path := files.folder / "sublang.json").is_file():
        raise SublangError(f"{files.name}: it has no sublang.json. Give the model/ folder of `sublang finetune`.")
    about = read_json(path, TASK_FORMAT)
    if about["kind"] != "ner":
        raise SublangError(f"{files.name}: it is a {about['kind']} model, and only NER models predict. Give one.")
    vocabulary = Vocabulary.load(files.folder)
    task = EntityRecognition((), Scoring("ner", "f1"), vocabulary, about["max_length"], about["labels"])
    return load_model(files, task.head, vocabulary.size, task.labels).model, task
