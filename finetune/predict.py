"""Running items through an encoder, a bounded number of tokens at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sublang.encoder.batch import pack
from sublang.encoder.forward import Encoder
from sublang.finetune.tasks.task import Item, Task

# Tokens in one forward pass. The CPU's figure keeps activations near its caches.
PASS_TOKENS = {"cpu": 2048, "cuda": 16_384}


@dataclass(frozen=True)
class Runner:
    encoder: Encoder
    device: torch.device
    precision: str

    def passes(self, items: Sequence[Item]) -> Iterator[list[int]]:
        """The items' numbers, longest first, in runs that fit one forward pass."""
        run: list[int] = []
        tokens = 0
        for number in sorted(range(len(items)), key=lambda at: -items[at].tokens):
            if run and tokens + items[number].tokens > PASS_TOKENS[self.device.type]:
                yield run
                run, tokens = [], 0
            run.append(number)
            tokens += items[number].tokens
        yield run

    def logits(self, items: Sequence[Item]) -> torch.Tensor:
        """[reads, outputs], in fp32."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            return self.encoder(pack([row for item in items for row in item.rows], self.device)).float()


@torch.inference_mode()
def predict(
    runner: Runner, task: Task, examples: Sequence[Any], items: Sequence[Item], advance: Callable[..., None]
) -> list[Any]:
    """One prediction for each example, in order."""
    runner.encoder.eval()
    outputs: dict[int, np.ndarray] = {}
    for numbers in runner.passes(items):
        chosen = [items[number] for number in numbers]
        parts = runner.logits(chosen).cpu().split([item.reads for item in chosen])
        outputs.update(zip(numbers, (part.numpy() for part in parts), strict=True))
        advance(sum(item.tokens for item in chosen))
    by_example: list[list[tuple[Item, np.ndarray]]] = [[] for _ in examples]
    for number, item in enumerate(items):
        by_example[item.example].append((item, outputs[number]))
    return [task.decode(example, own) for example, own in zip(examples, by_example, strict=True)]
