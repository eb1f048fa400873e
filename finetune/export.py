"""A fine-tuned model as a standard Hugging Face folder, with what sublang needs to decode its outputs."""

from pathlib import Path
from typing import Any

from sublang.artifacts import write_json
from sublang.domains.vocabulary import load_tokenizer
from sublang.encoder.load import quietly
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
