"""One fine-tune: train, keep the epoch that is best on dev, then look at test once."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sublang import console
from sublang.domains.recipe import Finetune
from sublang.domains.vocabulary import Vocabulary
from sublang.encoder.batch import on_device
from sublang.encoder.device import pick_device, pick_precision
from sublang.encoder.forward import Encoder
from sublang.encoder.load import load_model
from sublang.errors import SublangError
from sublang.eval.benchmark import Benchmark, Splits, sample
from sublang.eval.metrics import Scores, score
from sublang.finetune.predict import Runner, predict
from sublang.finetune.tasks import TASKS
from sublang.finetune.tasks.task import Item, Task
from sublang.models import ModelFiles
from sublang.optim import adamw, rate_factor, set_rate

DEFAULT_WINDOW = 512
MAX_GRAD_NORM = 1.0


@dataclass(frozen=True)
class Prepared:
    """A benchmark as one model's tokenizer sees it. All seeds share it."""

    benchmark: Benchmark
    model: ModelFiles
    task: Task
    splits: Splits
    train: list[Item]
    dev: list[Item]
    test: list[Item]
    counts: dict[str, int]


@dataclass(frozen=True)
class Outcome:
    log: list[dict[str, Any]]  # a row an epoch
    best_epoch: int
    predictions: list[Any]
    scores: Scores


def prepare(benchmark: Benchmark, splits: Splits, model: ModelFiles, settings: Finetune) -> Prepared:
    used = Splits(sample(splits.train, settings.train_size), sample(splits.dev, settings.dev_size), splits.test)
    max_length = settings.max_length or min(DEFAULT_WINDOW, model.max_length or DEFAULT_WINDOW)
    task = TASKS[benchmark.kind](splits.train, Vocabulary.load(model.folder, model.lowercase), max_length)
    items: dict[str, list[Item]] = {}
    counts: dict[str, int] = {}
    for name, examples in vars(used).items():
        found = Counter(examples=len(examples))
        items[name] = task.encode(examples, found)
        counts |= {f"{name}_{what}": int(count) for what, count in found.items() if count}
    items["train"] = [item for item in items["train"] if item.targets is not None]
    if not items["train"]:
        raise SublangError(
            f"{benchmark.name}: no training answer fits a window. Check them, or raise finetune.max_length."
        )
    if unusual := {what: count for what, count in counts.items() if not what.endswith("_examples")}:
        told = ", ".join(f"{what.replace('_', ' ')}: {count}" for what, count in unusual.items())
        console.warn(f"{benchmark.name} in windows of {max_length} tokens: {told}. Every test example is still scored.")
    return Prepared(benchmark, model, task, used, counts=counts, **items)


def finetune(
    data: Prepared, settings: Finetune, seed: int, title: str, mirror: Callable[[dict[str, Any]], None]
) -> Outcome:
    task, kind, metric = data.task, data.benchmark.kind, data.benchmark.official_metric
    device = pick_device()
    torch.manual_seed(seed)
    model = load_model(data.model, task.head, task.vocabulary.size, task.labels).model.to(device)
    runner = Runner(Encoder(model), device, pick_precision(settings.precision, device, "finetune.precision"))
    optimizer = adamw(model, settings.weight_decay)
    steps = settings.epochs * math.ceil(len(data.train) / settings.batch_size)

    work = sum(item.tokens for item in (data.train * 3 + data.dev) * settings.epochs + data.test)
    log: list[dict[str, Any]] = []
    step, best = 0, {}
    with console.progress(title, work, None) as advance:

        def passed(tokens: int) -> None:
            advance(tokens, tokens)

        for epoch in range(1, settings.epochs + 1):
            runner.encoder.train()
            order = np.random.default_rng([seed, epoch]).permutation(len(data.train))
            losses = []
            for start in range(0, len(order), settings.batch_size):
                batch = [data.train[number] for number in order[start : start + settings.batch_size]]
                step += 1
                set_rate(optimizer, settings.learning_rate * rate_factor(step, steps, settings.warmup))
                losses.append(_backward(runner, task, batch))
                torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRAD_NORM)
                optimizer.step()
                optimizer.zero_grad()
                tokens = sum(item.tokens for item in batch)
                advance(3 * tokens, tokens)  # the backward pass costs two forward ones

            if not math.isfinite(loss := float(torch.stack(losses).mean())):
                raise SublangError(f"{title}: the loss became {loss} in epoch {epoch}. Lower finetune.learning_rate.")
            dev = score(kind, data.splits.dev, predict(runner, task, data.splits.dev, data.dev, passed)).overall[metric]
            if all(dev >= row["dev_score"] for row in log):
                best_epoch, best = epoch, {name: each.to("cpu", copy=True) for name, each in model.state_dict().items()}
            log.append({"step": step, "epoch": epoch, "loss": loss, "dev_score": dev})
            mirror(log[-1])

        model.load_state_dict(best)
        predictions = predict(runner, task, data.splits.test, data.test, passed)
    return Outcome(log, best_epoch, predictions, score(kind, data.splits.test, predictions))


def _backward(runner: Runner, task: Task, batch: Sequence[Item]) -> torch.Tensor:
    """Accumulate the gradient of the batch's mean loss, and return that loss."""
    targets: list[Any] = [item.targets for item in batch]
    terms, losses = sum(map(len, targets)), []
    for numbers in runner.passes(batch):
        items = [batch[number] for number in numbers]
        wanted = on_device(np.concatenate([targets[number] for number in numbers]), runner.device)
        loss = task.loss(runner.logits(items), items, wanted) / terms
        loss.backward()
        losses.append(loss.detach())
    return torch.stack(losses).sum()
