"""Running items through an encoder, a bounded number of tokens at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from sublang.encoder.batch import Batch, pack
from sublang.encoder.device import autocast, computing_in, pick_precision, use_precision
from sublang.encoder.forward import Body, Encoder
from sublang.encoder.products import LARGEST_WEIGHTS, has_kernels, sped_up
from sublang.encoder.row import Row
from sublang.finetune.tasks.task import Item, Outputs, Task

# Tokens in one forward pass. The CPU's figure keeps activations near its caches.
PASS_TOKENS = {"cpu": 2048, "cuda": 16_384}


@dataclass(frozen=True)
class Runner:
    encoder: torch.nn.Module  # an `Encoder`, or what stands in for one
    device: torch.device
    precision: str
    replays: Callable[[Batch], torch.Tensor] | None = None  # runs the encoder's layers in training
    body: Body | None = None  # runs them otherwise

    def can_apply(self, precision: str) -> bool:
        """Whether the hardware has this precision, and the model can run in it."""
        if precision in LARGEST_WEIGHTS:
            return isinstance(self.encoder, Encoder) and self.encoder.fast and has_kernels(self.device, precision)
        return precision in ("fp32", pick_precision("auto", self.device, "precision"))

    def applying(self, precision: str) -> "Runner":
        """Returns a faster runner for the weights as they are now, which cannot train."""
        return Runner(sped_up(self.encoder, self.device, precision), self.device, precision)

    def passes(self, sizes: Sequence[int], ordered: bool = False) -> Iterator[list[int]]:
        """Groups the indices of `sizes` so that each group fits one forward pass, longest first unless `ordered`."""
        run: list[int] = []
        tokens = 0
        for number in sorted(range(len(sizes)), key=lambda at: at if ordered else -sizes[at]):
            if run and tokens + sizes[number] > PASS_TOKENS[self.device.type]:
                yield run
                run, tokens = [], 0
            run.append(number)
            tokens += sizes[number]
        yield run

    def logits(self, items: Sequence[Item]) -> torch.Tensor:
        """Returns the logits at the items' read positions, [reads, outputs], in fp32."""
        rows = [row for item in items for row in item.rows]
        parts = [[rows[at] for at in run] for run in self.passes([len(row.ids) for row in rows], ordered=True)]
        if not torch.is_grad_enabled():
            return torch.cat([self._forward(part) for part in parts])
        if len(parts) == 1:
            return self._forward(rows, replay=True)
        # One loss joins these rows, such as a long document's windows. Computing them twice bounds the memory.
        here = torch.empty(0, device=self.device)  # tells `checkpoint` whose random state to keep
        return torch.cat([checkpoint(self._forward, part, here, use_reentrant=False) for part in parts])

    def outputs(self, task: Task, examples: Sequence[Any]) -> list[Outputs]:
        """Encodes the examples, and runs them without gradients."""
        return run_items(self, task.encode(examples, Counter()), len(examples), lambda _: None)

    def _forward(self, rows: Sequence[Row], *_: torch.Tensor, replay: bool = False) -> torch.Tensor:
        if torch.is_grad_enabled():
            use_precision(self.precision)  # for the backward pass too
        with computing_in(self.precision), autocast(self.device, self.precision):
            batch = pack(rows, self.device)
            body = self.replays if replay and self.replays else self.body
            logits = self.encoder(batch, body) if body else self.encoder(batch)
            return logits.float()


@torch.no_grad()
def run_items(runner: Runner, items: Sequence[Item], examples: int, advance: Callable[..., None]) -> list[Outputs]:
    """Runs the items without gradients, and returns the outputs of each example, in order."""
    runner.encoder.eval()
    outputs: dict[int, np.ndarray] = {}
    for numbers in runner.passes([item.tokens for item in items]):
        chosen = [items[number] for number in numbers]
        parts = runner.logits(chosen).cpu().split([item.reads for item in chosen])
        outputs.update(zip(numbers, (part.numpy() for part in parts), strict=True))
        advance(sum(item.tokens for item in chosen))
    by_example: list[list[tuple[Item, np.ndarray]]] = [[] for _ in range(examples)]
    for number, item in enumerate(items):
        by_example[item.example].append((item, outputs[number]))
    return list(by_example)
