"""Choosing a student's unlabelled passages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.eval.scoring.metrics import Scoring
from sublang.finetune.predictions import Input
from sublang.finetune.selection import passages
from sublang.finetune.selection.passages import HeldOut, choose_passages
from sublang.finetune.tasks import task_class
from sublang.finetune.tasks.classify import Labelled
from sublang.finetune.tasks.ner import Tagged
from sublang.finetune.tasks.qa import Question
from tests import tiny

WORDS = tiny.made_up_texts(1, 60)[0].split()
TRAIN = [Labelled(str(n), f"The patient was given dose {n} of the drug.", ("ab"[n % 2],)) for n in range(20)]


@pytest.fixture
def choose(bert):
    def run(texts, held_out=(), most=100, train=TRAIN):
        scoring = Scoring("classify", "accuracy")
        task = task_class(scoring)(train, scoring, Vocabulary.load(bert), 32)
        chosen, counts = choose_passages(
            task, (Input(str(n), each) for n, each in enumerate(texts)), train, held_out, most
        )
        return [each.text for each in chosen], counts

    return run


@given(st.integers(0, 40), st.integers(6, 20), st.sampled_from([" ", ", ", "-", "\n", ""]), st.booleans())
def test_held_out_text_is_found_in_a_passage_or_around_it_however_it_is_spaced(start, length, gap, upper):
    part = gap.join(WORDS[start : start + length])
    part = part.upper() if upper else part
    assert HeldOut([Labelled("", " ".join(WORDS), ())], []).shares(part)
    assert HeldOut([Labelled("", part, ())], []).shares(f"Before it. {' '.join(WORDS)} And after.")


def test_overlapping_ends_and_treebank_brackets_are_found_and_chance_is_not():
    tagged = Tagged("", ("Mice", "-LRB-", "n", "=", "12", "-RRB-", "did", "n't", "gain", "weight", "."), ())
    guarded = HeldOut([Labelled("", " ".join(WORDS[:40]), ()), tagged, Labelled("", "Results", ())], [])
    assert guarded.shares(" ".join(WORDS[25:])) and guarded.shares("Mice (n=12) didn't gain weight.")
    assert guarded.shares("results.") and not guarded.shares("The results were good.")
    assert not guarded.shares(" ".join(WORDS[36:]))


def test_a_question_is_held_out_unless_training_asks_it_too():
    template, own = "Which law governs this contract?", "Who signed the lease in Leeds?"
    guarded = HeldOut(
        [Question("", each, "A test context.", ()) for each in (template, own)], [Question("", template, "x", ())]
    )
    assert [guarded.shares(each) for each in (template, own, "A test context.")] == [False, True, True]


def test_documents_are_cut_as_the_examples_are_and_all_that_is_dropped_is_counted(choose):
    dev = [Labelled("", "This one is in the dev set.", ("a",))]
    texts = ["One is new. This one is in the dev set. Two is new.", f"One is new. {TRAIN[0].text}", "?!"]
    chosen, counts = choose(texts, dev)
    assert chosen == ["One is new.", "Two is new."]
    dropped = {"documents_with_no_passage": 1, "passages_repeated_or_labelled": 2, "passages_with_dev_or_test_text": 1}
    assert counts == {"passages": 2, "documents": 3, **dropped}


def test_a_budget_takes_the_passages_most_like_the_tasks(choose):
    alike = [f"A dose of {n} was given to each patient." for n in range(100, 110)]
    chosen, counts = choose([*(f"The court heard appeal {n} in the spring." for n in range(100, 190)), *alike], most=10)
    assert chosen == alike and counts["passages_over_the_budget"] == 90


def test_a_large_corpus_is_sampled_from_end_to_end(choose, monkeypatch):
    monkeypatch.setattr(passages, "SEARCHED_CHARACTERS", 500)
    chosen, counts = choose([f"Note {n}." for n in range(1000, 2000)])
    assert len(chosen) == 50 and counts["documents_not_searched"] == 950
    assert min(chosen) < "Note 1200" and max(chosen) > "Note 1800"


def test_relations_need_marks_and_differ_by_them(choose):
    train = [Labelled(str(n), f"<< a >> binds [[ b{n} ]].", ("ab"[n % 2],)) for n in range(4)]
    marked = ["<< x >> and [[ y ]] bind z.", "<< x >> and y bind [[ z ]]."]
    assert choose([*marked, "x and y bind z."], train=train)[0] == marked
