"""Random models, text and labels, so that a timing needs no download."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_SUFFIXES = 100
NCBI_DISEASE = {"train": 5424, "dev": 923, "test": 940}  # sentences, of 25 words on average


def write_model(folder: Path, family: str, **sizes: Any) -> int:
    """The family's base size, unless `sizes` say otherwise. Returns how many whole words its vocabulary has."""
    ids = {"pad_token_id": 0}
    if family == "modernbert":
        ids |= {"cls_token_id": 2, "bos_token_id": 2, "sep_token_id": 3, "eos_token_id": 3}
    config = transformers.AutoConfig.for_model(family, **ids, **sizes)
    words = config.vocab_size - len(_SPECIAL) - _SUFFIXES
    tokens = [*_SPECIAL, *(f"##x{n}" for n in range(_SUFFIXES)), *(f"w{n}" for n in range(words))]
    transformers.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    return words


def _ranks(random: np.random.Generator, words: int, count: int) -> np.ndarray:
    """Word numbers, each about as frequent as Zipf's law has it."""
    return np.exp(random.uniform(0, np.log(words), count)).astype(int) - 1


def write_corpus(path: Path, words: int, tokens: int, length: int) -> None:
    """Half of the text is in documents of about `length` / 3 words, like abstracts, and half in far longer ones."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        for typical in (length / 3, length * 8):
            for size in random.lognormal(np.log(typical), 0.4, max(2, round(tokens / 2 / typical))).astype(int) + 5:
                print(json.dumps({"text": " ".join(f"w{n}" for n in _ranks(random, words, size))}), file=file)


def _sentences(random: np.random.Generator, words: int, count: int) -> Iterator[tuple[list[str], list[str]]]:
    """Words and tags. Four words in ten have a second piece, and every twelfth word of the vocabulary is an entity."""
    for size in random.gamma(4, 25 / 4, count).astype(int) + 1:
        ranks, endings = _ranks(random, words, size), random.integers(round(_SUFFIXES / 0.4), size=size)
        spelt = [f"w{n}x{end}" if end < _SUFFIXES else f"w{n}" for n, end in zip(ranks, endings, strict=True)]
        yield spelt, ["B-Disease" if n % 12 == 5 else "O" for n in ranks]


def abstracts(words: int, count: int) -> list[str]:
    """Raw documents, each of eight sentences like the benchmark's."""
    random = np.random.default_rng(2)
    return [
        " ".join(" ".join(spelt).capitalize() + "." for spelt, _ in _sentences(random, words, 8)) for _ in range(count)
    ]


def write_benchmark(folder: Path, words: int, sentences: dict[str, int]) -> Path:
    """NER, with this many sentences in each split."""
    random = np.random.default_rng(1)
    for split, count in sentences.items():
        with (folder / f"{split}.jsonl").open("w") as file:
            for spelt, tags in _sentences(random, words, count):
                print(json.dumps({"words": spelt, "tags": tags}), file=file)
    (path := folder / "tagging.yaml").write_text(
        "name: tagging\nkind: ner\n" + "".join(f"{split}: {split}.jsonl\n" for split in sentences)
    )
    return path
