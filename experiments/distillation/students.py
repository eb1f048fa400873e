"""Distils MiniLM in plain PyTorch, with every lever of the search. sublang itself has only those that helped.

The teacher's states are kept on disk, so that all students of a domain share one forward pass of it.
"""

import copy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from filelock import FileLock

from sublang.domains.store import open_split
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.batch import Batch, Row, pack
from sublang.encoder.device import autocast, pick_device, pick_precision
from sublang.encoder.forward import Encoder
from sublang.encoder.load import load_model
from sublang.encoder.optimizer import adamw, rate_factor, set_rate
from sublang.pretrain.data.sampler import Sequences
from sublang.storage.models import find_model

MINILM = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
BERT = "google-bert/bert-base-uncased"
TASKS = {"medical": ["ncbi_disease", "chemprot"], "scientific": ["scierc_ner"]}
ROW_TOKENS = 64
BLOCK_TOKENS = 125_000  # the teacher's states are computed and stored in blocks of this size
KEPT_LAYERS = (6, 9, 12)
FITTED_ROWS = 300


@dataclass(frozen=True)
class Settings:
    corpus_blocks: int = 4
    task_passes: int = 0  # how often the tasks' own training text is added to one pass
    passes: int = 1
    layers: tuple[int, ...] = (9,)
    mask_rate: float = 0.0
    anchor: float = 0.0  # the weight of the distance to the base's sentence embedding
    learning_rate: float = 3e-4
    batch_tokens: int = 1024
    dropout: float | None = None


@dataclass(frozen=True)
class Example:
    ids: np.ndarray
    states: list[torch.Tensor]  # one [tokens, width] for each layer


def token_store(folder: Path, corpora: Path, domain: str) -> Path:
    """Builds the domain's corpus, whose source 0 is the domain's text and whose others are the tasks'."""
    out = folder / domain
    sources = [{"path": str(corpora / domain)}, *({"benchmark": task} for task in TASKS[domain])]
    recipe = {"model": MINILM, "corpus": {"sources": sources, "workers": 1}, "benchmarks": TASKS[domain]}
    with FileLock(f"{out}.lock"):
        if not (out / "tokens").exists():
            Path(f"{out}.yaml").write_text(yaml.safe_dump(recipe))
            command = ["run", f"{out}.yaml", "--out", str(out), "--until", "tokenizer"]
            subprocess.run([sys.executable, "-m", "sublang", *command], check=True)
    return out / "tokens"


def read_examples(store: Path, settings: Settings) -> list[Example]:
    frame = Vocabulary.load(find_model(MINILM).folder).single
    sequences = Sequences(open_split(store, "train"), frame, ROW_TOKENS)
    corpus = np.random.default_rng(0).permutation(np.flatnonzero(sequences.sources == 0))
    block_numbers = np.cumsum(sequences.lengths[corpus]) // BLOCK_TOKENS
    blocks = {f"corpus{number}": corpus[block_numbers == number] for number in range(settings.corpus_blocks)}
    if settings.task_passes:
        blocks["task"] = np.flatnonzero(sequences.sources > 0)

    examples = []
    for name, members in blocks.items():
        rows = [sequences[index] for index in members]
        states = teacher_states(store.parent / f"{name}.pt", rows)
        by_row = [states[layer].split([len(row) for row in rows]) for layer in settings.layers]
        block = [Example(row, list(layers)) for row, *layers in zip(rows, *by_row, strict=True)]
        examples += block * (settings.task_passes if name == "task" else 1)
    return examples


@torch.no_grad()
def teacher_states(
    path: Path, rows: list[np.ndarray], name: str = BERT, layers: tuple[int, ...] = KEPT_LAYERS
) -> dict[int, torch.Tensor]:
    with FileLock(f"{path}.lock"):
        if not path.exists():
            device = pick_device()
            teacher = load_model(find_model(name), "embedding", 0, layers=max(layers)).model.to(device).eval()
            encoder = Encoder(teacher)
            kept: dict[int, list[torch.Tensor]] = {layer: [] for layer in layers}
            for layer, parts in kept.items():
                module = teacher.encoder.layer[layer - 1].output
                module.register_forward_hook(lambda _, __, output, parts=parts: parts.append(output.bfloat16().cpu()))
            with autocast(device, pick_precision("auto", device, "")):
                for first in range(0, len(rows), 16):
                    encoder.hidden(read_everywhere(rows[first : first + 16]))
            torch.save({layer: torch.cat(parts) for layer, parts in kept.items()}, f"{path}.partial")
            Path(f"{path}.partial").rename(path)
    return torch.load(path, mmap=True)


def read_everywhere(rows: list[np.ndarray]) -> Batch:
    return pack([Row(ids, np.arange(len(ids))) for ids in rows], pick_device())


def targets_of(examples: list[Example]) -> torch.Tensor:
    return torch.cat([torch.cat(example.states, 1) for example in examples]).float().to(pick_device())


def sentence_embeddings(hidden: torch.Tensor, batch: Batch) -> torch.Tensor:
    means = [row.mean(0) for row in hidden.float().split(batch.lengths.tolist())]
    return torch.nn.functional.normalize(torch.stack(means))


def distil(model: Any, examples: list[Example], settings: Settings) -> dict[str, float]:
    """Trains `model` in place. Returns the tokens that it saw, and its mean loss over the last 20 steps."""
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    device = pick_device()
    precision = pick_precision("auto", device, "")
    mask_id = Vocabulary.load(find_model(MINILM).folder).mask_id
    model.to(device)
    base = Encoder(copy.deepcopy(model)).eval()
    student = Encoder(model).eval()
    stream = [examples[index] for _ in range(settings.passes) for index in random.permutation(len(examples))]

    with torch.no_grad():
        targets = targets_of(stream[:FITTED_ROWS])
        mean, deviation = targets.mean(0), targets.std(0)
        hidden = student.hidden(read_everywhere([example.ids for example in stream[:FITTED_ROWS]]))
        inputs = torch.nn.functional.pad(hidden, (0, 1), value=1.0).double()
        gram = inputs.T @ inputs + torch.eye(inputs.shape[1], device=device)
        solution = torch.linalg.solve(gram, inputs.T @ ((targets - mean) / deviation).double())
        projection = torch.nn.Linear(hidden.shape[1], targets.shape[1], device=device)
        projection.weight.copy_(solution[:-1].T)
        projection.bias.copy_(solution[-1])

    trained = torch.nn.ModuleList([student, projection]).train()
    optimizer = adamw(trained, 0.01)
    ends = np.cumsum([len(example.ids) for example in stream])
    step_numbers = (ends - 1) // settings.batch_tokens
    steps = int(step_numbers[-1])
    losses = []
    for step in range(steps):
        chosen = [stream[index] for index in np.flatnonzero(step_numbers == step)]
        rows = [example.ids.copy() for example in chosen]
        for row in rows:
            row[1:-1][random.random(len(row) - 2) < settings.mask_rate] = mask_id
        batch = read_everywhere(rows)
        with autocast(device, precision):
            hidden = student.hidden(batch)
            predicted = projection(hidden)
        loss = torch.nn.functional.mse_loss(predicted.float(), (targets_of(chosen) - mean) / deviation)
        losses.append(loss.item())
        if settings.anchor:
            with torch.no_grad(), autocast(device, precision):
                before = base.hidden(batch)
            cosines = (sentence_embeddings(hidden, batch) * sentence_embeddings(before, batch)).sum(1)
            loss = loss + settings.anchor * (1 - cosines).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained.parameters(), 1.0, foreach=True)
        set_rate(optimizer, settings.learning_rate * rate_factor(step + 1, steps, 0.1))
        optimizer.step()
        optimizer.zero_grad()
    return {"tokens": int(ends[-1]), "loss": round(float(np.mean(losses[-20:])), 4)}
