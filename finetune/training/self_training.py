"""Self-training: teachers label unlabelled passages, and a student learns from their labels and then from the gold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sublang.config.finetuning import Finetune, SelfTraining
from sublang.finetune.predictions import Input
from sublang.finetune.runner import Runner, run_items
from sublang.finetune.tasks.task import Task
from sublang.finetune.tasks.teachable import Teachable
from sublang.finetune.training.phases import Phase
from sublang.finetune.training.preparation import Prepared
from sublang.runtime import console

GOLD_RATE = 0.25  # of the peak
_AT_ONCE = 1024  # passages whose logits are held

SoftLabels = Sequence[np.ndarray]  # one for each passage


def soft_labels(task: Task, runner: Runner, passages: Sequence[Input], title: str) -> list[np.ndarray]:
    """Returns one teacher's label for each passage."""
    assert isinstance(task, Teachable)
    labels: list[np.ndarray] = []
    with console.progress(title, len(passages), None) as advance:
        for start in range(0, len(passages), _AT_ONCE):
            examples = list(map(task.passage_example, passages[start : start + _AT_ONCE]))
            items = task.encode(examples, Counter())
            labels += map(task.soft_label, run_items(runner, items, len(examples), lambda _: None))
            advance(len(examples), sum(item.tokens for item in items))
    return labels


def save_soft_labels(labels: SoftLabels, path: Path) -> None:
    np.savez(path, rows=np.concatenate(labels, dtype=np.float32), lengths=[len(each) for each in labels])


def load_soft_labels(path: Path) -> list[np.ndarray]:
    with np.load(path) as stored:
        return np.split(stored["rows"], np.cumsum(stored["lengths"][:-1]))


def student_epochs(own: SelfTraining, steps: int) -> int:
    """Two passes over little text would leave the student with fewer steps than a plain fine-tune."""
    return own.epochs or min(max(500 // steps, 2), 5)


def student_phases(
    data: Prepared, settings: Finetune, own: SelfTraining, passages: Sequence[Input], teachers: Sequence[SoftLabels]
) -> list[Phase]:
    """Returns a student's phases: passages and gold examples together, partly masked, and then the gold alone."""
    task = data.task
    assert isinstance(task, Teachable)
    agreed = [task.agreed_label(each) for each in zip(*teachers, strict=True)]
    mixed = [replace(item, targets=task.softened(item.targets)) for item in data.train if item.targets is not None]
    for item in task.encode(list(map(task.passage_example, passages)), Counter()):
        mixed.append(replace(task.with_soft_label(item, agreed[item.example]), example=-1 - item.example))
    # The teachers' labels bear the class weights already.
    first = Phase.over(mixed, task, settings, None, mask_rate=own.mask_rate, weighted=False)
    return [
        replace(first, epochs=student_epochs(own, first.steps)),
        Phase.over(data.train, task, settings, own.gold_epochs, rate=GOLD_RATE),
    ]
