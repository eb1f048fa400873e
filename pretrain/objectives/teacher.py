"""The frozen encoder that a student learns from, and which of its tokens stands for each of the student's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from sublang.domains.passages import Passage
from sublang.domains.tokenizer.vocabulary import Frame, Vocabulary
from sublang.encoder.batch import Batch, Row, on_device, pack
from sublang.encoder.device import DTYPES, pick_device, pick_precision
from sublang.encoder.flops import FlopCount
from sublang.encoder.forward import Encoder
from sublang.encoder.load import load_config, load_model
from sublang.storage.models import ModelFiles

_DEPTH = 0.75  # the share of its layers that are run; the last ones serve its own pretraining head


@dataclass(frozen=True)
class TeacherInput:
    batch: Batch  # the teacher's tokens, read everywhere
    sources: torch.Tensor  # [student's tokens], indices into those


class Teacher:
    """Gives a hidden state for each of the student's tokens.

    It is no torch module, so that an objective's optimizer, ZeRO's sharding and the checkpoints never see it.
    """

    def __init__(self, files: ModelFiles, student_frame: Frame, precision: str) -> None:
        config = load_config(files)
        self.layers = math.ceil(_DEPTH * config.num_hidden_layers)
        self.width: int = config.hidden_size
        self._files = files
        self._student_frame = student_frame
        self._precision = precision
        self._vocabulary = Vocabulary.load(files.folder)

    @cached_property
    def encoder(self) -> Encoder:
        """Loaded when it is first needed: exporting the student does without it."""
        device = pick_device()
        model = load_model(self._files, "embedding", self._vocabulary.size, layers=self.layers).model
        model.pooler = None
        encoder = Encoder(model).eval().requires_grad_(False)
        precision = pick_precision(self._precision, device, "pretrain.precision")
        if encoder.fast and precision in ("bf16", "fp16"):
            # Autocast would round these again in every pass. The norms and the embeddings stay in fp32, as under it.
            for module in model.modules():
                if isinstance(module, torch.nn.Linear):
                    module.to(DTYPES[precision])
        return encoder.to(device)

    @property
    def weight_bytes(self) -> int:
        return sum(weight.nbytes for weight in self.encoder.parameters())

    def read(self, passages: Sequence[Passage], device: torch.device) -> TeacherInput:
        """Tokenise the passages' text. A student's token gets the teacher's token that holds its first character."""
        rows: list[np.ndarray] = []
        sources = []
        tokens = 0
        encodings = self._vocabulary.encode([passage.text for passage in passages])
        for passage, encoding in zip(passages, encodings, strict=True):
            windows, places = self._windows(np.array(encoding.ids or [self._vocabulary.unknown_id]))
            ends = np.array([end for _, end in encoding.offsets])
            covering = np.searchsorted(ends, passage.starts, side="right").clip(max=len(places) - 1)
            size = sum(map(len, windows))
            opening, closing = map(len, self._student_frame.pieces)
            sources.append(tokens + np.concatenate([[0] * opening, places[covering], [size - 1] * closing]))
            rows += windows
            tokens += size
        batch = pack([Row(ids, np.arange(len(ids))) for ids in rows], device)
        return TeacherInput(batch, on_device(np.concatenate(sources), device))

    def _windows(self, ids: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Frame a text, in several windows if this tokenizer makes it too long. Also returns each token's place."""
        frame = self._vocabulary.single
        room = self._files.max_length - frame.size if self._files.max_length else len(ids)
        numbers = np.arange(len(ids))
        places = numbers + len(frame.pieces[0]) + frame.size * (numbers // room)
        return [frame.ids(ids[first : first + room]) for first in range(0, len(ids), room)], places

    def blank(self, batch: Batch) -> TeacherInput:
        """An input of the same size, for a batch that has no text: filler, or a trial of speed and memory."""
        unknown = torch.full_like(batch.ids, self._vocabulary.unknown_id)
        return TeacherInput(replace(batch, ids=unknown), batch.read)

    @torch.no_grad()
    def states(self, given: TeacherInput) -> torch.Tensor:
        """[student's tokens, width], in fp32."""
        return self.encoder.hidden(given.batch)[given.sources].float()

    @cached_property
    def flop_count(self) -> FlopCount | None:
        return FlopCount(self.encoder.model) if self.encoder.fast else None
