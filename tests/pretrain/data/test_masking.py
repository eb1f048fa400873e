import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.config.recipe import Pretrain
from sublang.config.recipe_files import load_recipe
from sublang.domains.store import Split
from sublang.domains.terms import Terms, given_terms, mine_terms
from sublang.domains.tokenizer.vocabulary import Vocabulary, encode_ids
from sublang.domains.tokenizer.words import Words
from sublang.pretrain.data.feed import Feed
from sublang.pretrain.data.masking import Masker, rate_at
from sublang.pretrain.engine.world import join
from tests import tiny

TOKENIZERS = ("bert", "roberta", "xlm-roberta")
TEXT = "Myocardial infarction is no res judicata, and pharmacokinetics varies after a myocardial infarction."


@pytest.fixture(scope="module", params=TOKENIZERS)
def vocabulary(request, model_of):
    return Vocabulary.load(model_of(request.param))


def masker(vocabulary, rate=0.3, **settings):
    terms = given_terms(["myocardial  infarction", "res judicata"], vocabulary)
    return Masker(vocabulary, rate, Pretrain(**settings), Words(vocabulary), terms)


def picked(mask, ids, times):
    """[times, tokens]"""
    random = np.random.default_rng(0)
    return np.array([np.isin(np.arange(len(ids)), mask(ids, random).targets) for _ in range(times)])


def test_words_are_the_tokenizers_own(vocabulary):
    """Finding words by `##` alone works for WordPiece, and silently fails for BPE and SentencePiece."""
    words = Words(vocabulary)

    @given(st.lists(st.text("abcdefghiklmnoprstuvyö", min_size=1, max_size=14), min_size=1, max_size=8))
    def check(spelt):
        (encoding,) = vocabulary.encode([" ".join(["pharmacokinetics", "varies", *spelt])])
        assert words.starts(np.array(encoding.ids)).tolist() == (np.diff(encoding.word_ids, prepend=-1) > 0).tolist()

    check()


@pytest.mark.parametrize("unit", ["token", "word", "span", "term"])
@pytest.mark.parametrize("rate", [0.15, 0.6])
def test_every_unit_keeps_the_rate_and_stays_whole(vocabulary, unit, rate):
    """Whole-word masking must take all of a word's pieces or none, under every kind of tokenizer."""
    (encoding,) = vocabulary.encode([TEXT])
    ids = vocabulary.single.ids(np.array(encoding.ids))
    chosen = picked(masker(vocabulary, rate, mask_unit=unit), ids, 1500)
    assert not chosen[:, [0, -1]].any()
    assert chosen[:, 1:-1].mean() == pytest.approx(rate, abs=0.02)

    def is_whole(phrase):
        start = TEXT.index(phrase)
        own = [at + 1 for at, (_, end) in enumerate(encoding.offsets) if start < end <= start + len(phrase)]
        assert len(own) > 1
        return bool((chosen[:, own] == chosen[:, own[:1]]).all())

    assert [is_whole(word) for word in ("pharmacokinetics", "judicata")] == [unit != "token"] * 2
    phrases = ("Myocardial infarction", "myocardial infarction", "res judicata")
    assert [is_whole(phrase) for phrase in phrases] == [unit == "term"] * 3
    assert not is_whole("judicata, and")


@pytest.mark.parametrize(("stop", "most"), [(0.2, 10), (0.5, 3)])
def test_span_lengths_are_geometric_up_to_the_longest(bert, stop, most):
    vocabulary = Vocabulary.load(bert)
    mask = masker(vocabulary, mask_unit="span", span_stop=stop, span_words=most)
    ids = np.tile(vocabulary.encode(["xq"])[0].ids, 200_000)  # words of two pieces
    words = np.diff(np.flatnonzero(mask.unit_starts(ids, np.random.default_rng(0)))) // 2
    odds = (1 - stop) ** np.arange(most)
    assert np.bincount(words)[1:] / len(words) == pytest.approx(odds / odds.sum(), abs=0.006)


@pytest.mark.parametrize("shares", [(0.5, 0.3, 0.2), (1.0, 0.0, 0.0), (0.0, 0.0, 1.0)])
def test_a_word_has_one_fate_by_the_shares(bert, shares):
    vocabulary = Vocabulary.load(bert)
    mask = masker(vocabulary, mask_unit="word", mask_shares=dict(zip(("mask", "random", "keep"), shares, strict=True)))
    masked = mask(np.tile(vocabulary.encode(["xq"])[0].ids, 100_000), np.random.default_rng(0))
    seen = masked.ids[masked.targets]
    hidden, kept = seen == vocabulary.mask_id, seen == masked.labels
    assert [hidden.mean(), (~hidden & ~kept).mean(), kept.mean()] == pytest.approx(shares, abs=0.01)
    assert (hidden[::2] == hidden[1::2]).all() and (hidden == (masked.corruptions == 0)).all()


def test_a_schedule_passes_evenly_through_its_rates():
    assert [rate_at([0.4, 0.2, 0.3], step, 5) for step in range(1, 6)] == pytest.approx([0.4, 0.3, 0.2, 0.25, 0.3])
    assert (rate_at(0.2, 3, 5), rate_at([0.4, 0.2], 1, 1)) == (0.2, 0.4)


def test_the_feed_follows_the_schedule_and_repeats_static_masks(workdir, cli, bert):
    cli("run", path := tiny.write_recipe(workdir, bert), "--until", "tokenizer", "--out", "run")
    corpus = load_recipe(str(path)).corpus

    def steps(**settings):
        settings = Pretrain(steps=2, batch_tokens=40_000, max_length=32, **settings)
        feed = Feed(workdir / "run/tokens", Vocabulary.load(bert), corpus, settings, 0, join())
        return len(feed.train), [feed.step(step).micro_batches[0] for step in (1, 2)]

    def distinct(batches):
        return len({tuple(row.tolist()) for each in batches for row in each.batch.ids.split(list(each.batch.lengths))})

    _, scheduled = steps(mask_rate=[0.5, 0.1])
    shares = [each.targets / (each.tokens - 2 * len(each.batch.lengths)) for each in scheduled]
    assert shares == pytest.approx([0.5, 0.1], abs=0.01)
    sequences, static = steps(masking="static")
    assert distinct(static) <= sequences < distinct(steps()[1]) / 5


def test_terms_match_whole_words_and_the_longest_first():
    terms, starts = Terms([(1, 2), (1, 2, 3), (3, 4), (5,)]), np.array([1, 1, 1, 1, 1, 1, 0, 1], bool)
    assert list(terms.find(np.array([1, 2, 3, 4, 1, 2, 9, 5]), starts)) == [(0, 3), (7, 8)]


def test_mining_finds_phrases_that_go_together_and_words_in_pieces(vocabulary):
    random = np.random.default_rng(0)
    common = ["the", "of", "and", "is", "with", "a", "in", "was", "pain", "dose", "court", "blood"]
    choices = [*common, "myocardial infarction", "res judicata", "in the"]
    texts = [" ".join(["the", *random.choice(choices, 60)]) for _ in range(40)]
    spelt = list(encode_ids(vocabulary.backend, texts))
    offsets, zeros = np.cumsum([0, *map(len, spelt)]), np.zeros(len(texts))
    terms = mine_terms(Split(np.concatenate(spelt), offsets, zeros, zeros), 1, vocabulary, Words(vocabulary), 100)
    found = {vocabulary.backend.decode(list(term)).strip() for term in terms.all}
    assert {each for each in found if " " in each} == {"myocardial infarction", "res judicata"}
    assert "judicata" in found and "the" not in found
