"""The interface through which a task kind is fine-tuned, saved and applied to documents."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from sublang.encoder.row import Row
from sublang.errors import SublangError
from sublang.eval.data.examples import Example
from sublang.eval.data.layout import Layout
from sublang.eval.kind import Kind, find_kind
from sublang.finetune.predictions import Input, Prediction, ValuePrediction
from sublang.finetune.windows import embedded_texts, whole_texts
from sublang.storage.embedding import Embedding

if TYPE_CHECKING:
    import torch

    from sublang.config.recipe import Finetune
    from sublang.domains.tokenizer.vocabulary import Vocabulary
    from sublang.encoder.load import Head
    from sublang.eval.data.readers.record import Record
    from sublang.eval.scoring.cutoff_curves import Offer
    from sublang.eval.scoring.metrics import Scoring

DEFAULT_WINDOW = 512


@dataclass(frozen=True)
class Item:
    """The unit of a batch: rows that must go through the model together, and their targets."""

    example: int
    rows: tuple[Row, ...]
    targets: np.ndarray | None  # [terms in the loss, ...]; None if it cannot be trained on
    spans: np.ndarray | None = None  # for decoding: the characters of each read position, or each choice's rows

    @property
    def tokens(self) -> int:
        return sum(len(row.ids) for row in self.rows)

    @property
    def reads(self) -> int:
        return sum(len(row.read) for row in self.rows)


Outputs = Sequence[tuple[Item, np.ndarray]]  # one example's items, each with its logits


class Model(Protocol):
    """A loaded task model, as `Task.predict` uses it."""

    def outputs(self, examples: Sequence[Any]) -> Iterator[Outputs]:
        """Encodes the examples, runs them, and yields the outputs of each in order."""

    def embed(self, texts: Sequence[str], queries: bool = False) -> np.ndarray:
        """Returns each text's vector, [texts, width], if the head is `embedding`."""


class Task(ABC):
    """The encoding, loss and decoding of one benchmark for one tokenizer."""

    head: Head
    couples_batch: ClassVar[bool] = False  # whether an item's loss depends on the others in its batch
    command: ClassVar[str] = "predict"  # the command that the model card recommends
    reads_segments: ClassVar[bool] = False  # whether it cuts documents as its training text was cut
    has_spans: ClassVar[bool] = False  # whether its predictions have places in the text, which brat needs
    takes_choices: ClassVar[bool] = False  # whether the caller gives the answers to pick from
    text_key: ClassVar[str] = "text"  # the keys under which `predict` prints its input
    question_key: ClassVar[str] = "text_pair"
    default_layout: ClassVar[Layout] = Layout()  # for a saved model that has none
    skipped_items: ClassVar[str | None] = None  # the name of the count of items that `epoch` leaves out, if reported
    calibration: ClassVar[str | None] = None  # what is fitted to its logits on dev: "scale", or "scale and shift"
    kept_floors: ClassVar[tuple[str, ...]] = ()  # those of `floor_models`; a task with any also has a linear probe
    precisions: tuple[str, ...] = ()  # those below fp32 that kept a trained model's dev score, the fastest first
    embedding = Embedding()  # with the head `embedding`: how a text becomes a vector

    def __init__(
        self,
        train: Sequence[Any],
        scoring: Scoring,
        vocabulary: Vocabulary,
        max_length: int,
        labels: Sequence[str] = (),
    ) -> None:
        """The labels are found in `train`, unless a saved model brings them."""
        self.scoring, self.vocabulary, self.max_length = scoring, vocabulary, max_length
        self.labels = list(labels) or self.find_labels(train)
        self.label_ids = {label: index for index, label in enumerate(self.labels)}
        self.weights: torch.Tensor | None = None  # each class's weight in the loss
        self.layout = Layout.of(train)

    @classmethod
    def variant(cls, scoring: Scoring) -> type[Task]:
        """Returns the class to use for a benchmark, if that depends on its data."""
        return cls

    @property
    def problem_type(self) -> str:
        """How transformers is to read a `sequence` head. With `regression`, it gives the output as it is."""
        return "single_label_classification" if len(self.labels) > 1 else "regression"

    @property
    def kind(self) -> Kind:
        """The kind whose task this is."""
        return find_kind(self.scoring.kind)

    @property
    def card_labels(self) -> Sequence[str]:
        """The labels that the model card lists. A task whose outputs are not classes has none."""
        return ()

    @property
    def card_note(self) -> str:
        """What the model card tells those who run the model in another runtime."""
        return ""

    @abstractmethod
    def find_labels(self, train: Sequence[Any]) -> list[str]:
        """Returns the names of the head's outputs. Their order must not depend on the order of `train`."""

    @abstractmethod
    def encode(self, examples: Sequence[Any], counts: Counter[str]) -> list[Item]:
        """Returns at least one item for each example. Whatever has to be cut or left out is added to `counts`."""

    @abstractmethod
    def loss(self, logits: torch.Tensor, items: Sequence[Item], targets: torch.Tensor) -> torch.Tensor:
        """Returns the summed loss, from the items' concatenated logits, [reads, outputs], and targets."""

    @abstractmethod
    def decode(self, example: Any, outputs: Outputs) -> Any:
        """Returns one example's prediction, as a value that JSON can store."""

    def decode_all(self, examples: Sequence[Any], outputs: Sequence[Outputs]) -> list[Any]:
        """Returns a whole split's predictions."""
        return list(map(self.decode, examples, outputs))

    def confidence(self, example: Any, outputs: Outputs) -> Any:
        """Returns the probabilities that predictions.jsonl keeps beside a prediction, if there are any."""
        return None

    def offered(self, example: Any, outputs: Outputs) -> list[Offer]:
        """Returns what a cut-off lets through or holds back, if the task takes one."""
        return []

    def configure(self, settings: Finetune) -> None:  # noqa: B027 - most tasks have no settings
        """Takes the settings that decide how examples are encoded."""

    def class_weights(self, targets: np.ndarray) -> np.ndarray | None:
        """Returns weights under which every class counts equally, if the task has classes."""
        return None

    def first_bias(self, targets: np.ndarray) -> np.ndarray | None:
        """Returns the initial bias of the output layer: the classes' log odds, unless weights even them out.

        From a bias of zero, the encoder may learn those odds instead, and give every text the same output.
        """
        weights = self.class_weights(targets)
        return -np.log(weights) if weights is not None and self.weights is None else None

    def epoch(self, items: list[Item], settings: Finetune, random: np.random.Generator) -> list[Item]:
        """Returns the training items for one epoch. Their number must be the same in every epoch."""
        return items

    def calibrated(self, examples: Sequence[Any], outputs: Sequence[Outputs]) -> Self:
        """Returns the task with its decoding fitted to a model's outputs on dev."""
        return self

    def decoding(self) -> dict[str, Any]:
        """Returns the settings that a saved model needs beside its labels."""
        return {}

    def restore(self, stored: Mapping[str, Any]) -> None:  # noqa: B027 - most tasks store nothing
        """Takes back what `decoding` returned."""

    # Applying a saved model to a user's documents

    def set_cutoff(self, cutoff: float | Mapping[str, float], key: str) -> None:
        """Overrides the probability above which a label is given. `key` names the setting in an error."""
        raise SublangError(f"{key}: a {self.scoring.kind} model has no cut-off. Leave it out.")

    @property
    def needs_question(self) -> bool:
        """Whether each document needs a question, a query or a second text."""
        return self.layout.reads == "pair"

    def read_input(self, record: Record, identifier: str) -> Input:
        """Reads a text and its question from a task file's record. By default they are the first two fields."""
        first, second = self.kind.required_fields[:2]
        return Input(identifier, record.text(first), record.text(second))

    @property
    def reads_task_files(self) -> bool:
        """Whether `predict` takes its file for a task file when it is given no question."""
        return self.needs_question

    def check_input(self, given: Input, place: str) -> None:  # noqa: B027 - most tasks read any text
        """Raises SublangError if the model cannot be applied to this input."""

    def unlabelled(self, document: Prediction) -> Any:
        """Returns the example that `encode` is given for a document."""
        raise SublangError(f"a {self.scoring.kind} model cannot predict: its task needs `unlabelled` or `predict`.")

    def predict(self, model: Model, documents: Sequence[Prediction]) -> Iterator[Prediction]:
        """Fills in one blank prediction for each document, in order. By default its `value` is what `decode` gives."""
        examples = [self.unlabelled(each) for each in documents]
        for document, example, outputs in zip(documents, examples, model.outputs(examples), strict=True):
            yield ValuePrediction(**vars(document), value=self.decode(example, outputs))

    @classmethod
    def output_fields(cls, prediction: Any) -> dict[str, Any]:
        """Returns the keys that `sublang predict` prints after the id and the input."""
        return {"prediction": prediction.value}

    def probe(self, text: str, question: str) -> dict[str, Any]:
        """Returns a row that a served model accepts, with which an export to MLflow is checked."""
        return {"text": text, "question": question} if self.needs_question else {"text": text}

    def text_rows(self, texts: Sequence[str], queries: bool = False) -> list[tuple[Row, ...]]:
        """Returns the windows of each text that is to be embedded."""
        embedding = self.embedding
        prefix = embedding.query_prefix if queries else embedding.passage_prefix
        prefixed = [(prefix + text).lower() if embedding.lowercases else prefix + text for text in texts]
        return embedded_texts(self.vocabulary, self.max_length, prefixed, prefix, embedding.pools_prefix)


@dataclass(frozen=True)
class Unlabelled(Example):
    """A user's document, as a `TextTask` encodes it."""

    text: str
    text_pair: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,) if self.text_pair is None else (self.text, self.text_pair)


class TextTask(Task):
    """A task that has one row of outputs for a text or a pair. A long text is read in overlapping windows."""

    head: Head = "sequence"

    @abstractmethod
    def targets(self, example: Any) -> np.ndarray | None:
        """Returns an example's target, [1, ...], or None if it cannot be trained on."""

    def texts(self, example: Any) -> tuple[str, str | None]:
        """Returns the text that the model reads, and the second text of a pair."""
        return example.texts[0], example.texts[1] if example.is_pair else None

    def rows(self, texts: Sequence[tuple[str, str | None]]) -> list[tuple[Row, ...]]:
        """Returns the windows of each text or pair. They are read at their first token."""
        return whole_texts(self.vocabulary, self.max_length, texts)

    def encode(self, examples: Sequence[Any], counts: Counter[str]) -> list[Item]:
        pairs = [(each.text, each.text_pair) if isinstance(each, Unlabelled) else self.texts(each) for each in examples]
        rows = self.rows(pairs)
        return [
            Item(number, rows[number], None if isinstance(each, Unlabelled) else self.targets(each))
            for number, each in enumerate(examples)
        ]

    def unlabelled(self, document: Prediction) -> Any:
        return Unlabelled(document.id, document.text, document.question)

    @staticmethod
    def pooled(logits: torch.Tensor, items: Sequence[Item]) -> torch.Tensor:
        """Averages the logits of each item's windows: [reads, outputs] becomes [items, outputs]."""
        import torch

        return torch.stack([part.mean(0) for part in logits.split([item.reads for item in items])])


def balanced(targets: np.ndarray, classes: int) -> np.ndarray:
    """Returns weights that are inverse to each class's frequency, and whose mean over the targets is 1."""
    counts = np.bincount(targets, minlength=classes)
    return len(targets) / np.count_nonzero(counts) / counts.clip(min=1)
