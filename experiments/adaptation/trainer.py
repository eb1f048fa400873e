"""The study's baseline: transformers' Trainer, as its examples use it, with the rate and the epoch chosen on dev.

It gets the same labelled examples as sublang, and the precision that sublang would pick. Only the benchmark's
reader and metric are sublang's.
"""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers

from sublang.encoder.device import pick_device, pick_precision
from sublang.eval.data.splits import Splits
from sublang.eval.scoring.metrics import official_score
from sublang.storage.models import ModelFiles

IGNORED = -100
Row = dict[str, Any]


@dataclass(frozen=True)
class Protocol:
    """sublang's fine-tunes of 500 examples have the same batch, warm-up, decay and most epochs, and less patience."""

    rates: Sequence[float] = (1e-4, 2e-4, 4e-4)
    epochs: int = 20
    patience: int = 5
    batch_size: int = 16
    warmup: float = 0.1
    weight_decay: float = 0.01


@dataclass(frozen=True)
class Fit:
    """One fine-tune, at the epoch that dev chose."""

    rate: float
    epoch: int
    dev: float
    predictions: list[Any]  # for the test set


class Task(ABC):
    """Turns examples into Trainer's rows, and its logits into predictions."""

    model: Any
    collator: Any
    labels: Sequence[Any]

    def __init__(self, splits: Splits, tokenizer: Any) -> None:
        self.splits, self.tokenizer = splits, tokenizer

    @abstractmethod
    def row(self, example: Any) -> Row: ...

    @abstractmethod
    def prediction(self, example: Any, logits: np.ndarray) -> Any: ...


class Tagging(Task):
    """A word's tag is read at its first token."""

    model, collator = transformers.AutoModelForTokenClassification, transformers.DataCollatorForTokenClassification

    def __init__(self, splits: Splits, tokenizer: Any) -> None:
        super().__init__(splits, tokenizer)
        self.labels = sorted({"O", *(tag for each in splits.train for tag in each.tags)})

    def row(self, example: Any) -> Row:
        encoded, first = self._encode(example)
        labels = [IGNORED] * len(encoded["input_ids"])
        for word, token in first.items():
            labels[token] = self.labels.index(tag if (tag := example.tags[word]) in self.labels else "O")
        return {**encoded, "labels": labels}

    def prediction(self, example: Any, logits: np.ndarray) -> Any:
        first = self._encode(example)[1]
        return [self.labels[logits[first[at]].argmax()] if at in first else "O" for at in range(len(example.words))]

    def _encode(self, example: Any) -> tuple[Any, dict[int, int]]:
        encoded = self.tokenizer(list(example.words), is_split_into_words=True, truncation=True)
        return encoded, {word: at for at, word in reversed(list(enumerate(encoded.word_ids()))) if word is not None}


class Classifying(Task):
    """Each set of labels is a class, so a task with one label that may be absent has two."""

    model, collator = transformers.AutoModelForSequenceClassification, transformers.DataCollatorWithPadding

    def __init__(self, splits: Splits, tokenizer: Any) -> None:
        super().__init__(splits, tokenizer)
        self.labels = sorted({each.labels for each in splits.train})

    def row(self, example: Any) -> Row:
        label = self.labels.index(example.labels) if example.labels in self.labels else IGNORED
        return {**self.tokenizer(*example.texts, truncation=True), "labels": label}

    def prediction(self, example: Any, logits: np.ndarray) -> Any:
        return list(self.labels[logits.argmax()])


class Choosing(Task):
    model, collator = transformers.AutoModelForMultipleChoice, transformers.DataCollatorForMultipleChoice
    labels = ("chosen",)

    def row(self, example: Any) -> Row:
        questions = [example.question] * len(example.choices)
        return {**self.tokenizer(questions, list(example.choices), truncation=True), "labels": example.answer}

    def prediction(self, example: Any, logits: np.ndarray) -> Any:
        return int(logits.argmax())


TASKS: dict[str, type[Task]] = {"ner": Tagging, "classify": Classifying, "choice": Choosing}


def task_of(splits: Splits, model: ModelFiles) -> Task:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder, model_max_length=model.max_length)
    return TASKS[splits.scoring.kind](splits, tokenizer)


def tuned_fits(splits: Splits, model: ModelFiles, seeds: Sequence[int], protocol: Protocol) -> Iterator[Fit]:
    """Yields a fit for each seed, at the rate that did best on dev with the first."""
    task = task_of(splits, model)
    best = max((train(task, model, rate, seeds[0], protocol) for rate in protocol.rates), key=dev_score_of)
    yield _tested(task, best)
    for seed in seeds[1:]:
        yield _tested(task, train(task, model, best.args.learning_rate, seed, protocol))


def train(task: Task, model: ModelFiles, rate: float, seed: int, protocol: Protocol) -> transformers.Trainer:
    splits, device = task.splits, pick_device()
    dev = _shortest_first(splits.dev)

    def dev_score(outputs: Any) -> dict[str, float]:
        return {"score": official_score(splits.scoring, dev, list(map(task.prediction, dev, outputs.predictions)))}

    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            seed=seed,
            learning_rate=rate,
            num_train_epochs=protocol.epochs,
            per_device_train_batch_size=protocol.batch_size,
            warmup_steps=protocol.warmup,
            weight_decay=protocol.weight_decay,
            train_sampling_strategy="group_by_length",
            eval_strategy="epoch",
            save_strategy="best",
            save_only_model=True,
            save_total_limit=1,
            load_best_model_at_end=True,
            metric_for_best_model="score",
            use_cpu=device.type == "cpu",
            bf16=pick_precision("auto", device, "") == "bf16",
            report_to=[],
            disable_tqdm=True,
        )
        trainer = InOrder(
            args=arguments,
            model_init=lambda: task.model.from_pretrained(model.folder, num_labels=len(task.labels)),
            data_collator=task.collator(task.tokenizer),
            train_dataset=list(map(task.row, splits.train)),
            eval_dataset=list(map(task.row, dev)),
            compute_metrics=dev_score,
            callbacks=[transformers.EarlyStoppingCallback(protocol.patience)],
        )
        trainer.train()
    return trainer


class InOrder(transformers.Trainer):
    """With batches grouped by length, Trainer would also shuffle the examples that it scores."""

    def _get_eval_sampler(self, rows: Any) -> Any:
        return torch.utils.data.SequentialSampler(rows)


def _tested(task: Task, trainer: transformers.Trainer) -> Fit:
    trainer.compute_metrics, test = None, _shortest_first(task.splits.test)
    logits = trainer.predict(list(map(task.row, test))).predictions
    found = {each.id: task.prediction(each, own) for each, own in zip(test, logits, strict=True)}
    epoch = next(row["epoch"] for row in trainer.state.log_history if row.get("eval_score") == dev_score_of(trainer))
    predictions = [found[each.id] for each in task.splits.test]
    return Fit(trainer.args.learning_rate, round(epoch), dev_score_of(trainer), predictions)


def dev_score_of(trainer: transformers.Trainer) -> float:
    return float(trainer.state.best_metric)


def _shortest_first(examples: Sequence[Any]) -> list[Any]:
    """Orders the examples so that their batches have little padding."""
    return sorted(examples, key=lambda each: sum(map(len, each.texts)))
