from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.layout import Layout
from sublang.eval.data.segmentation import sentences
from sublang.eval.data.splits import read_splits
from sublang.finetune.tasks.classify import Labelled
from sublang.finetune.tasks.ner import Tagged

PIECES = ["Inc", "The", "a", "7", "é", *".,-(", " ", " ", "\n", "\r\n", "\u00a0", ". "]
LAYOUTS = st.builds(
    Layout,
    st.sampled_from(["sentence", "paragraph", "passage", "document"]),
    st.integers(0, 20),
    st.integers(0, 40),
    st.lists(st.sampled_from(["a-a", "a.a", "9,9", "a."])),
)


@given(LAYOUTS, st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_segments_and_words_hold_every_character_once(layout, text):
    segments = layout.segments(text)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(segments))
    words = [word for start, stop in segments for word, *_ in layout.words(text[start:stop])]
    assert "".join(words) == "".join(text.split())


@pytest.mark.parametrize(
    "parts",
    [
        ["See Smith v. Mut. Life Ins. Co., 12 Cal. App. 4th 1 (S.D.N.Y. 1999).", "Fed. R. Civ. P. 12 applies."],
        ["See Doe v. The Times, Mass. Gen. Laws ch. 93A, and 42 U.S.C. § 1983.", "It failed."],
        ["Lee et al. (2019) gave 2.5 mg i.v. to E. coli (Fig. S2).", "We saw a mass.", "Biopsy followed."],
        ["They lacked vitamin D.", "The others did not.", "A heading", "and its text"],
    ],
)
def test_abbreviations_and_citations_end_no_sentence(parts):
    text = " ".join(parts).replace("heading ", "heading\r\n\r\n")
    assert [text[start:stop] for start, stop in sentences(text)] == parts


@pytest.mark.parametrize(
    "training",
    [
        "Acme Inc. paid 1,000 for IL-2 -LRB- new -RRB- , or more .",
        "Acme Inc . paid 1 , 000 for IL - 2 ( new ) , or more .",
    ],
)
def test_words_are_cut_as_in_training(training):
    layout = Layout.of([Tagged("", words := tuple(training.split()), ("O",) * len(words))])
    assert [word for word, *_ in layout.words("Acme Inc. paid 1,000 for IL-2 (new), or more.")] == list(words)


def test_dates_do_not_outvote_numbers():
    sentences = ["Paid 48,835 on May 3 , 2021", "On June 4 , 2020", "On June 5 , 2019"]
    layout = Layout.of([Tagged("", words := tuple(text.split()), ("O",) * len(words)) for text in sentences])
    assert [word for word, *_ in layout.words("1,250,000 on May 3,2021")] == [
        "1,250,000",
        "on",
        "May",
        "3",
        ",",
        "2021",
    ]
    assert [word for word, *_ in Layout(joins=["9,9"]).words("1,250")] == ["1,250"]  # as earlier models store it


def test_a_model_of_paragraphs_gets_passages_of_their_length():
    layout = Layout.of([Labelled("", paragraph := "It is one. It is two. It is three.", ("a",))])
    text = f"A title\n\n{paragraph}\n\n{paragraph} {paragraph}"
    assert [text[a:b] for a, b in layout.segments(text)] == [f"A title\n\n{paragraph}", paragraph, paragraph]


@pytest.mark.parametrize(
    ("name", "unit", "reads", "hyphens"),
    [
        ("ncbi_disease", "sentence", "text", False),
        ("scierc_ner", "sentence", "text", True),
        ("chemprot", "sentence", "relation", False),
        ("hoc", "passage", "text", False),
        ("policyqa_dev", "passage", "text", False),
    ],
)
@pytest.mark.slow
def test_real_benchmarks_are_recognised(data, name, unit, reads, hyphens):
    layout = Layout.of(read_splits(load_benchmark(name)).train)
    assert (layout.unit, layout.reads, "a-a" in layout.joins) == (unit, reads, hyphens)
