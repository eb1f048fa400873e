"""Classification of a text or a pair. A long text is read in windows, whose logits are averaged."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from sublang.encoder.batch import Row
from sublang.errors import SublangError
from sublang.eval.examples import Labelled
from sublang.finetune.tasks.task import Item, Task
from sublang.finetune.windows import cover, windows


class Classification(Task):
    head = "sequence"

    def find_labels(self, train: Sequence[Labelled]) -> list[str]:
        labels = sorted({label for example in train for label in example.labels})
        if len(labels) < 2:
            raise SublangError(f'every training example is labelled "{labels[0]}". Add examples of another label.')
        return labels

    def encode(self, examples: Sequence[Labelled], counts: Counter[str]) -> list[Item]:
        firsts = self.vocabulary.encode([example.text for example in examples])
        seconds = self.vocabulary.encode([example.text_pair or "" for example in examples])
        items = []
        for number, example in enumerate(examples):
            first, second = np.array(firsts[number].ids), np.array(seconds[number].ids)
            if example.text_pair is None:
                found = list(windows(self.vocabulary, self.max_length, first))
            else:
                room = self.max_length - self.vocabulary.pair.size
                leads = [first[start:stop] for start, stop in cover(len(first), max(room // 2, room - len(second)))]
                found = [each for lead in leads for each in windows(self.vocabulary, self.max_length, second, lead)]
            label = self.label_ids.get(example.labels[0])
            rows = tuple(Row(window.ids, np.array([0]), window.types) for window in found)
            items.append(Item(number, rows, None if label is None else np.array([label])))
        return items

    def loss(self, logits: torch.Tensor, items: Sequence[Item], targets: torch.Tensor) -> torch.Tensor:
        pooled = torch.stack([part.mean(0) for part in logits.split([item.reads for item in items])])
        return torch.nn.functional.cross_entropy(pooled, targets, reduction="sum")

    def decode(self, example: Labelled, outputs: Sequence[tuple[Item, np.ndarray]]) -> str:
        ((_, logits),) = outputs
        return self.labels[int(logits.mean(0).argmax())]
