"""Distillation's loss against plain PyTorch on the stock models, which read the text one document at a time."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy
from torch.utils.flop_counter import FlopCounterMode

from sublang.config.recipe import Corpus, Pretrain, Source
from sublang.domains.executors import Executor
from sublang.domains.passages import Passage, locate_tokens
from sublang.domains.store import build_store, open_split
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.errors import SublangError
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.engine.world import join
from sublang.pretrain.objectives.objective import collate
from sublang.pretrain.objectives.teacher import Teacher
from sublang.pretrain.start import load_start
from sublang.storage.models import find_model
from tests import tiny

CPU = torch.device("cpu")
CORPUS = Corpus(sources=[Source(path="-")])
TEXTS = [f"Dose {number}: 5µg (IL-2, Sjögren). {text[:60].strip()}" for number, text in enumerate(tiny.TEXTS[:12])]


def larger(folder, family, **overrides):
    if family == "distilbert":
        return tiny.save_model(folder / "teacher", family, dim=48, n_layers=4, **overrides)
    return tiny.save_model(folder / "teacher", family, hidden_size=48, num_hidden_layers=4, **overrides)


def started(folder, student, teacher):
    """Returns the objective, a feed whose first step holds every training document as one row, and those documents."""
    vocabulary = Vocabulary.load(student)
    corpus = tiny.build(folder, TEXTS, dedup={"near": None})
    build_store(corpus.folder, vocabulary, Executor(CORPUS, folder / "work"), folder, with_text=True)
    texts = [document.text for document in corpus.kept if not document.heldout]
    tokens = sum(len(vocabulary.backend.encode(text)) for text in texts)
    settings = Pretrain(objective="distil", dropout=0.0, precision="fp32", batch_tokens=tokens)
    objective = load_start(find_model(str(student)), None, vocabulary, settings, find_model(str(teacher))).objective
    feed = Feed(folder, vocabulary, CORPUS, settings, 0, join(), objective)
    objective.fit_projection(list(feed.training_sample(tokens)))
    return objective.train(), feed, texts


def plain_states(teacher, student, text):
    """The teacher's third layer of four, at the first character of each of the student's tokens."""
    model = transformers.AutoModel.from_pretrained(teacher)
    read = transformers.AutoTokenizer.from_pretrained(teacher)(text, return_tensors="pt")
    with torch.no_grad():
        states = model(read["input_ids"], output_hidden_states=True).hidden_states[3][0]
        states = model.final_norm(states) if model.config.model_type == "modernbert" else states
    places = []
    for start, _ in transformers.AutoTokenizer.from_pretrained(student)(text).encodings[0].offsets[1:-1]:
        found = (read.char_to_token(character) for character in range(start, len(text)))
        places.append(next(place for place in found if place is not None))
    return states[[0, *places, -1]]


@pytest.mark.parametrize(
    ("student_family", "kind", "teacher_family"),
    [
        ("bert", "AutoModel", "bert"),
        ("bert", "AutoModel", "roberta"),
        ("bert", "AutoModelForMaskedLM", "modernbert"),
        ("roberta", "AutoModelForMaskedLM", "distilbert"),
        ("albert", "AutoModelForMaskedLM", "xlm-roberta"),
    ],
)
def test_the_loss_equals_plain_pytorch(tmp_path, student_family, kind, teacher_family):
    student = tiny.save_model(tmp_path / "student", student_family, kind)
    teacher = larger(tmp_path, teacher_family)
    objective, feed, texts = started(tmp_path, student, teacher)
    (micro,) = feed.step(1).micro_batches
    model = objective.models[""]
    tokenizer = transformers.AutoTokenizer.from_pretrained(student)
    by_ids = {tuple(tokenizer(text)["input_ids"]): plain_states(teacher, student, text) for text in texts}

    states = torch.cat(list(by_ids.values()))
    clean = micro.batch.ids.index_put((micro.batch.read,), micro.labels)
    lengths = micro.batch.lengths.tolist()
    wanted = (torch.cat([by_ids[tuple(row.tolist())] for row in clean.split(lengths)]) - states.mean(0)) / states.std(0)
    rows = micro.batch.ids.split(lengths)
    hidden = torch.cat([model.base_model(row[None]).last_hidden_state[0] for row in rows])
    expected = (objective.projection(hidden) - wanted).square().mean(1).sum()
    if kind == "AutoModelForMaskedLM":
        assert not clean.equal(micro.batch.ids)
        logits = torch.cat([model(row[None]).logits[0] for row in rows])[micro.batch.read]
        expected = torch.stack([expected, cross_entropy(logits, micro.labels, reduction="sum")])

    found = objective(micro)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-5)
    weights = list(objective.parameters())
    gradients = [torch.autograd.grad(loss.sum(), weights, allow_unused=True) for loss in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
    assert objective(collate([], feed.filler, CPU)).sum() == 0


def test_the_projection_starts_at_its_least_squares_fit(tmp_path):
    student = tiny.save_model(tmp_path / "student", kind="AutoModel")
    objective, feed, _ = started(tmp_path, student, larger(tmp_path, "bert"))
    (micro,) = feed.step(1).micro_batches
    weight = objective.projection.weight
    (gradient,) = torch.autograd.grad(objective(micro), weight)
    # At the fit, the error's gradient balances that of the ridge.
    torch.testing.assert_close(gradient * objective.teacher.width / 2, -weight, atol=5e-3, rtol=0)


def test_the_flops_are_those_that_torch_counts(tmp_path):
    student = tiny.save_model(tmp_path / "student", kind="AutoModel")
    objective, feed, _ = started(tmp_path, student, larger(tmp_path, "roberta"))
    objective.models[""].pooler = None
    (micro,) = feed.step(1).micro_batches
    with FlopCounterMode(display=False) as counter:
        objective(micro).backward()
    counted = counter.get_flop_counts()["Global"]
    products = counted[torch.ops.aten.addmm] + counted[torch.ops.aten.mm]
    assert products < objective.flops(micro) < 2 * products  # the rest is attention


def test_a_passage_that_is_too_long_for_the_teacher_is_read_in_windows(tmp_path, bert):
    folder = larger(tmp_path, "roberta", max_position_embeddings=14)
    student = Vocabulary.load(bert)
    teacher = Teacher(find_model(str(folder)), student.single, "fp32")
    passage = locate_tokens(student.backend, TEXTS[:1]).passage(0, len(student.encode(TEXTS[:1])[0]))
    read = teacher.read([Passage("", np.zeros(1, int)), passage], CPU)
    (encoding,) = Vocabulary.load(folder).encode(TEXTS[:1])
    assert read.batch.lengths.max() == 12 and len(read.batch.lengths) > 3
    expected = [encoding.ids[encoding.char_to_token(start)] for start in passage.starts]
    assert read.batch.ids[read.sources[4:-1]].tolist() == expected
    assert teacher.states(read).shape == (len(expected) + 5, 48)


@pytest.mark.parametrize("make", [tiny.wordpiece, tiny.byte_bpe, tiny.unigram])
def test_passages_give_the_text_back_wherever_they_are_cut(make):
    backend = make().backend_tokenizer

    @given(st.lists(st.text("aB2 \n.µ語😀\u0301", min_size=1), min_size=1, max_size=3), st.integers(1, 5))
    def check(documents, size):
        documents = [f"a{document}" for document in documents]
        text = locate_tokens(backend, documents)
        tokens = len(text.starts) - 1
        passages = [text.passage(first, stop) for first, stop in pairwise([*range(0, tokens, size), tokens])]
        assert "".join("".join(passage.text for passage in passages).split()) == "".join("".join(documents).split())
        assert sum(len(passage.starts) for passage in passages) == tokens

    check()


def test_text_that_is_cut_short_is_refused(tmp_path, bert):
    started(tmp_path, bert, bert)
    (tmp_path / "train.text").write_text("less")
    with pytest.raises(SublangError, match="cut short"):
        open_split(tmp_path, "train")
