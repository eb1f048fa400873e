"""Finding entities in raw documents with a saved NER model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from sublang.encoder.device import pick_device, pick_precision
from sublang.encoder.forward import Encoder
from sublang.eval.examples import Tagged
from sublang.eval.segmentation import sentence_starts, word_spans
from sublang.eval.tags import to_spans
from sublang.finetune.export import load_task_model
from sublang.finetune.predict import Runner, run_items
from sublang.models import ModelFiles


@dataclass(frozen=True)
class Entity:
    start: int  # in characters of the document
    end: int
    text: str
    label: str
    score: float  # the mean probability of its words' tags


@dataclass(frozen=True)
class _Sentence:
    document: int
    spans: list[tuple[int, int]]  # of its words
    example: Tagged


class Extractor:
    """Reads a sentence at a time, as NER training data is laid out: on whole abstracts a model scores far lower."""

    def __init__(self, files: ModelFiles, precision: str = "auto") -> None:
        model, self._task = load_task_model(files)
        device = pick_device()
        self._runner = Runner(Encoder(model.to(device)), device, pick_precision(precision, device, "precision"))

    def __call__(self, texts: Sequence[str]) -> list[list[Entity]]:
        found: list[list[Entity]] = [[] for _ in texts]
        sentences = [each for number, text in enumerate(texts) for each in _sentences(number, text)]
        if not sentences:
            return found
        task = self._task
        items = task.encode([each.example for each in sentences], Counter())
        for sentence, outputs in zip(
            sentences, run_items(self._runner, items, len(items), lambda _: None), strict=True
        ):
            tags = task.decode(sentence.example, outputs)
            for first, stop, label in to_spans(tags):
                chances = softmax(outputs[0][1][first:stop], axis=1)
                score = np.mean([own[task.label_ids[tag]] for own, tag in zip(chances, tags[first:stop], strict=True)])
                start, end = sentence.spans[first][0], sentence.spans[stop - 1][1]
                text = texts[sentence.document][start:end]
                found[sentence.document].append(Entity(start, end, text, label, round(float(score), 4)))
        return found


def _sentences(document: int, text: str) -> list[_Sentence]:
    found = []
    for start, stop in pairwise([0, *sentence_starts(text), len(text)]):
        if spans := [(start + first, start + end) for first, end in word_spans(text[start:stop])]:
            words = tuple(text[first:end] for first, end in spans)
            found.append(_Sentence(document, spans, Tagged("", words, ("O",) * len(words))))
    return found
