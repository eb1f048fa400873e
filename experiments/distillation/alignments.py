"""Three ways to learn from a teacher with another tokenizer, on the same passages.

`words`: the teacher reads the student's tokens, decoded, and so without their case and spacing.
`offsets`: the teacher reads the text as it was written.
`vocabulary`: the student takes the teacher's tokenizer, and each embedding starts as the mean of its old pieces'.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from students import MINILM, Example, teacher_states

from sublang.domains.corpus import read_corpus
from sublang.domains.tokenizer.vocabulary import load_tokenizer
from sublang.storage.models import find_model

TEACHERS = {
    "uncased": "google-bert/bert-base-uncased",
    "cased": "google-bert/bert-base-cased",
    "roberta": "FacebookAI/roberta-base",
}
PASSAGES = 4000
PASSAGE_WORDS = 42
LAYER = 9


def read_passages(corpus: Path) -> list[str]:
    passages = []
    for document in read_corpus(corpus):
        words = document.text.split()
        if document.source == 0 and not document.heldout:
            passages += [" ".join(words[at : at + PASSAGE_WORDS]) for at in range(0, len(words), PASSAGE_WORDS)]
    return [passages[index] for index in np.random.default_rng(0).permutation(len(passages))[:PASSAGES]]


def aligned_examples(run: Path, teacher_name: str, method: str) -> list[Example]:
    student = load_tokenizer(find_model(MINILM).folder)
    teacher = load_tokenizer(find_model(TEACHERS[teacher_name]).folder)
    texts = read_passages(run / "corpus")
    if method == "words":
        texts = student.batch_decode(student(texts)["input_ids"], skip_special_tokens=True)
    read = teacher(texts, return_offsets_mapping=True, truncation=True, max_length=512)
    rows = [np.array(ids) for ids in read["input_ids"]]
    path = run / f"{teacher_name}-{'decoded' if method == 'words' else 'written'}.pt"
    states = teacher_states(path, rows, TEACHERS[teacher_name], (LAYER,))[LAYER].split([len(row) for row in rows])
    if method == "vocabulary":
        return [Example(row, [row_states]) for row, row_states in zip(rows, states, strict=True)]

    examples = []
    for encoding, offsets, row_states in zip(student(texts).encodings, read["offset_mapping"], states, strict=True):
        starts = np.array(encoding.offsets)[1:-1, 0]
        covering = 1 + np.searchsorted(np.array(offsets)[1:-1, 1], starts, side="right")
        examples.append(Example(np.array(encoding.ids), [row_states[[0, *covering.tolist(), -1]]]))
    return examples


@torch.no_grad()
def take_vocabulary(model: Any, tokenizer: Any) -> None:
    old = load_tokenizer(find_model(MINILM).folder)
    table = model.get_input_embeddings().weight
    specials = {
        getattr(tokenizer, f"{name}_token_id"): getattr(old, f"{name}_token_id")
        for name in ("cls", "sep", "pad", "unk", "mask")
    }
    is_wordpiece = "##s" in tokenizer.get_vocab()
    rows = []
    for index, token in enumerate(tokenizer.convert_ids_to_tokens(range(len(tokenizer)))):
        text = token.removeprefix("##") if is_wordpiece else tokenizer.decode([index])
        continues = token.startswith("##") if is_wordpiece else text[:1].islower()
        if index in specials:
            pieces = [specials[index]]
        elif continues:  # no token of the old vocabulary joins this letter to what follows it
            pieces = old(f"ж{text}", add_special_tokens=False)["input_ids"][1:]
        else:
            pieces = old(text, add_special_tokens=False)["input_ids"]
        rows.append(table[pieces or [old.unk_token_id]].mean(0))
    model.config.vocab_size = len(rows)
    model.config.pad_token_id = tokenizer.pad_token_id
    model.set_input_embeddings(torch.nn.Embedding.from_pretrained(torch.stack(rows), freeze=False))
