import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.eval.examples import Answer, Labelled, Question, Tagged
from sublang.eval.metrics import METRICS, from_tally, score, tally
from sublang.eval.significance import compare, holm, verdict
from sublang.eval.tags import to_iob2

TAGS = st.sampled_from(["O", "O", "B-a", "I-a", "B-b", "I-b"])


def assert_tallies_add_up(kind, gold, predicted):
    scores = score(kind, gold, predicted).overall
    for metric in METRICS[kind]:
        assert from_tally(tally(kind, metric, gold, predicted).sum(0)) == pytest.approx(scores[metric])


@given(st.lists(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=8), min_size=1, max_size=6))
def test_entity_tallies_equal_seqeval(sentences):
    gold = [Tagged("0", ("w",) * len(each), to_iob2([true for true, _ in each])) for each in sentences]
    assert_tallies_add_up("ner", gold, [to_iob2([found for _, found in each]) for each in sentences])


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("bcd")), min_size=1))
def test_label_tallies_equal_scikit_learn(pairs):
    assert_tallies_add_up("classify", [Labelled("0", "t", (true,)) for true, _ in pairs], [found for _, found in pairs])


def test_entities_count_only_with_their_exact_span_and_type():
    gold = [Tagged("0", tuple("wxyz"), ("B-a", "I-a", "B-b", "B-b"))]
    scores = score("ner", gold, [["B-a", "O", "B-b", "O"]])
    assert scores.overall == pytest.approx({"precision": 50, "recall": 100 / 3, "f1": 40})
    assert scores.f1_by_label == pytest.approx({"a": 0, "b": 200 / 3})


@pytest.mark.parametrize(
    ("answers", "text", "exact", "f1"),
    [
        (["The Low dose."], "low  dose", 100, 100),
        (["x", "low dose"], "a very low dose", 0, 80),
        (["x"], "", 0, 0),
        ([], "", 100, 100),
    ],
)
def test_answers_are_scored_as_in_squad(answers, text, exact, f1):
    gold = [Question("0", "q", "c", tuple(Answer(each, None) for each in answers))]
    assert score("qa", gold, [text]).overall == pytest.approx({"exact_match": exact, "f1": f1})
    assert_tallies_add_up("qa", gold, [text])


def simulate(random, accuracy, difficulty, seeds=3):
    rights = [
        difficulty < accuracy + random.normal(0, 0.01) + random.normal(0, 0.05, len(difficulty)) for _ in range(seeds)
    ]
    return [np.stack([right, np.ones(len(right))], -1)[:, None] for right in rights]


def test_equal_systems_are_rarely_told_apart_and_a_wide_gap_is_found():
    random, groups, verdicts = np.random.default_rng(0), [str(n) for n in range(200)], {0: [], 0.12: []}
    for gap, found in verdicts.items():
        for _ in range(60):
            difficulty = random.random(200)
            result = compare(simulate(random, 0.7, difficulty), simulate(random, 0.7 + gap, difficulty), groups)
            assert (result.low > 0 or result.high < 0) == (result.p < 0.05)
            found.append(verdict(result.difference, result.p))
    assert verdicts[0].count("cannot tell") >= 56
    assert verdicts[0.12].count("better") >= 54


def test_one_seed_gives_no_verdict():
    random = np.random.default_rng(0)
    result = compare(
        *(simulate(random, each, random.random(500), 1) for each in (0.2, 0.9)), list(map(str, range(500)))
    )
    assert result.difference > 60 and result.low is None
    assert verdict(result.difference, result.p) == "cannot tell"


def test_holm():
    assert holm([0.04, None, 0.01, 0.03]) == pytest.approx([0.06, None, 0.03, 0.06])
