"""transformers' Trainer, set up to do the same work as sublang."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from sublang.config.recipe import Recipe
from sublang.domains.store import open_split
from sublang.domains.tokenizer.vocabulary import Vocabulary, load_tokenizer
from sublang.encoder.device import pick_precision, uses_gpu
from sublang.finetune.tasks.task import Item
from sublang.storage.models import find_model

DEVICE = torch.device("cuda" if uses_gpu() else "cpu")


def arguments(out: Path, precision: str, **options: Any) -> transformers.TrainingArguments:
    precision = pick_precision(precision, DEVICE, "--precision")
    return transformers.TrainingArguments(
        str(out / "trainer"),
        optim="adamw_torch_fused",
        bf16=precision == "bf16",
        fp16=precision == "fp16",
        tf32=precision == "tf32" or None,
        use_cpu=DEVICE.type == "cpu",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **options,
    )


def full_rows(recipe: Recipe, out: Path) -> list[np.ndarray]:
    """The run's training documents joined and cut again, so that nothing is padded: Trainer's best case."""
    frame = Vocabulary.load(out / "tokenizer").single
    tokens, room = open_split(out / "tokens", "train").tokens, recipe.pretrain.max_length - frame.size
    return [frame.ids(tokens[at : at + room]) for at in range(0, len(tokens) - room, room)]


def masked_model(name: str) -> Any:
    model = transformers.AutoModelForMaskedLM.from_pretrained(find_model(name).folder, dtype=torch.float32)
    if hasattr(model, "sparse_prediction"):
        model.sparse_prediction = True  # ModernBERT can skip the head where there is no target
    return model


class CountingTrainer(transformers.Trainer):
    _tokens: Any = 0

    def training_step(self, model: Any, inputs: Any, *others: Any) -> torch.Tensor:
        self._tokens += inputs["attention_mask"].sum()
        return super().training_step(model, inputs, *others)

    def train_in_turns(self, turn: Callable[[int], None], first: int, every: int) -> None:
        """`turn` gets the real tokens since its last call, after `first` steps and then after each `every`."""

        def between_steps(_: Any, state: Any, *__: Any, **___: Any) -> None:
            if state.global_step % every == first % every and state.global_step >= first:
                tokens, self._tokens = int(self._tokens), 0
                turn(tokens)

        callback = transformers.TrainerCallback()
        callback.on_train_begin = callback.on_step_end = between_steps
        self.add_callback(callback)
        self.train()


def labelled_rows(items: Sequence[Item], tags: bool) -> list[dict[str, Any]]:
    """A fine-tune's examples for Trainer, with a label for each token if they have `tags`, otherwise with one."""
    rows = []
    for item in items:
        row, labels = item.rows[0], np.full(len(item.rows[0].ids), -100)
        labels[row.read] = item.targets[: len(row.read)]
        rows.append({"input_ids": row.ids.tolist(), "labels": labels.tolist() if tags else int(labels[0])})
    return rows


def masked_trainer(
    model: Any, recipe: Recipe, out: Path, rows: Sequence[np.ndarray], **options: Any
) -> CountingTrainer:
    settings = recipe.pretrain
    usual = {
        "max_steps": settings.steps,
        "per_device_train_batch_size": round(settings.batch_tokens / np.mean([len(row) for row in rows])),
        "learning_rate": settings.learning_rate,
        "warmup_steps": round(settings.warmup * settings.steps),
        "weight_decay": settings.weight_decay,
        "logging_steps": settings.log_every,
    }
    return CountingTrainer(
        model,
        arguments(out, settings.precision, **usual | options),
        transformers.DataCollatorForLanguageModeling(
            load_tokenizer(out / "tokenizer"), mlm_probability=settings.mask_rate
        ),
        [{"input_ids": row.tolist()} for row in rows],
    )
