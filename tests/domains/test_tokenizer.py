import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from sublang.config.recipe import Tokenizer
from sublang.domains.tokenizer.building import build_tokenizer
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.load import load_model
from sublang.pretrain.embeddings import adopt_vocabulary
from sublang.storage.models import find_model
from tests import tiny

KINDS = ["bert", "roberta", "xlm-roberta"]  # WordPiece, byte BPE, Unigram


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The demo texts, and each again with its words reversed, so that every word recurs."""
    texts = [*tiny.TEXTS, *(" ".join(text.split()[::-1]) for text in tiny.TEXTS)]
    return tiny.build(tmp_path_factory.mktemp("corpus"), texts, heldout=0.1).folder


@pytest.fixture
def change(corpus, tmp_path):
    """The base tokenizer and the changed one, each as plain transformers loads it."""

    def run(base, **settings):
        settings = Tokenizer(**{"mode": "extend", "new_tokens": 0, **settings})
        run.summary = build_tokenizer(settings, find_model(str(base), settings.lowercase), corpus, 1, run.folder)
        return (transformers.AutoTokenizer.from_pretrained(folder) for folder in (base, run.folder))

    run.folder = tmp_path / "changed"
    return run


@pytest.mark.parametrize("family", KINDS)
def test_extension_shortens_text_and_keeps_ids_and_decoding(change, model_of, family):
    old, new = change(model_of(family), new_tokens=150)
    assert len(new) == len(old) + 150
    assert old.get_vocab().items() <= new.get_vocab().items()
    assert new.get_added_vocab() == old.get_added_vocab()
    before, after = (each(tiny.TEXTS)["input_ids"] for each in (old, new))
    assert new.batch_decode(after) == old.batch_decode(before)
    assert sum(map(len, after)) < 0.9 * sum(map(len, before))
    domain = change.summary["fertility"]["domain"]
    assert domain["after"] < domain["before"]
    assert len((change.folder / "new_tokens.tsv").read_text().splitlines()) == 151


@pytest.mark.parametrize("family", KINDS)
def test_a_term_becomes_one_token_and_upsets_no_other_word(change, model_of, family):
    """A new term must not break up words that contain it, or change spaces and accents in decoded text."""
    old, new = change(model_of(family), terms=["tort", "Sjögren", "µg"])
    for term in (" tort", " Sjögren", " µg"):
        assert len(new.tokenize(term)) == 1 and new.tokenize(term) != [new.unk_token]
    assert new.tokenize(" distortion and the") == old.tokenize(" distortion and the")
    assert set(new(" tortious", add_special_tokens=False).word_ids()) == {0}
    # This WordPiece cannot spell µ at all, so there the base has no text to compare with.
    text = "In Sjögren cases, tortious 5 " + ("mg." if family == "bert" else "µg.")
    assert new.decode(new.encode(text)) == old.decode(old.encode(text))


@pytest.mark.parametrize("family", KINDS)
@pytest.mark.slow
def test_20000_terms_go_into_the_model_and_not_among_the_added_tokens(change, model_of, family):
    """Thousands of added tokens make loading and encoding very slow. experiments/speed/vocabulary.py times both."""
    letters = np.random.default_rng(0).choice(list("bcdfgklmpqvxz"), (20_000, 7))
    terms = sorted({"".join(row) for row in letters})
    old, new = change(model_of(family), terms=terms)
    assert new.get_added_vocab() == old.get_added_vocab()
    assert len(new.tokenize(" " + " ".join(terms))) == len(terms)


def test_a_cased_vocabulary_that_lowercases_is_flagged_and_can_be_overridden(change, tmp_path, capsys):
    """Some cased checkpoints lowercase their input by mistake, so that AIDS and aids become one word."""
    base = tiny.save_model(tmp_path / "cased")
    tokens = [*tiny.wordpiece().get_vocab(), *"ABCDEFGHIJKLMNOPQRSTUVWXYZ", "##I", "##D", "##S"]
    transformers.BertTokenizer(vocab={token: at for at, token in enumerate(tokens)}).save_pretrained(base)

    _, uncased = change(base, terms=["AIDS"])
    assert "has a cased vocabulary but lowercases" in capsys.readouterr().err
    assert uncased.tokenize("AIDS") == uncased.tokenize("aids") == ["aids"]
    _, cased = change(base, terms=["AIDS"], lowercase=False)
    assert "cased vocabulary" not in capsys.readouterr().err
    assert cased.tokenize("AIDS") == ["AIDS"] != cased.tokenize("aids")


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("family", [*tiny.FAST_FAMILIES, "xlm-roberta"])
def test_new_rows_start_from_their_pieces_and_old_logits_stay(change, tmp_path, family, tied):
    """After resizing, the embeddings, the output layer and its bias must agree in size, also once reloaded."""
    base = tiny.save_model(tmp_path / "base", family, tie_word_embeddings=tied)
    old, new = change(base, terms=["tort", "zqj", "qzx"])
    model, ids = load_model(find_model(str(base)), "mlm", 0).model.eval(), torch.arange(5, 25)[None]
    model.get_output_embeddings().bias.data.normal_()
    expected = model(ids).logits.detach()
    is_new = adopt_vocabulary(model, Vocabulary.load(base), Vocabulary.load(change.folder))
    assert is_new.tolist() == [False] * len(old) + [True] * (len(new) - len(old))

    model.save_pretrained(tmp_path / "saved")
    again, report = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path / "saved", output_loading_info=True)
    embeddings, output, logits = again.get_input_embeddings().weight, again.get_output_embeddings(), again(ids).logits
    assert not any(report.values())
    assert len(embeddings) == len(output.weight) == len(output.bias) == again.config.vocab_size == len(new)
    assert (output.weight is embeddings) == tied
    torch.testing.assert_close(logits[..., : len(old)], expected)
    # Words whose pieces are of the same sorts differ as the means of their pieces do.
    spelt = [[each.encode(f" {word}", add_special_tokens=False) for word in ("zqj", "qzx")] for each in (new, old)]
    ((first,), (second,)), (one, other) = spelt
    for table in (embeddings, logits[0].T):
        torch.testing.assert_close(table[first] - table[second], table[one].mean(0) - table[other].mean(0))


def test_a_new_word_lies_among_the_word_starts(change, bert):
    old, new = change(bert, terms=["zqj"])
    model = load_model(find_model(str(bert)), "mlm", 0).model
    model.get_input_embeddings().weight.data[:, 0] = torch.tensor(
        [9.0 * old.convert_ids_to_tokens(index).startswith("##") for index in range(len(old))]
    )
    adopt_vocabulary(model, Vocabulary.load(bert), Vocabulary.load(change.folder))
    assert model.get_input_embeddings().weight[new.convert_tokens_to_ids("zqj"), 0].item() == pytest.approx(0, abs=1e-5)


@pytest.mark.slow
def test_new_rows_are_trained_alone_first(cli, workdir, bert):
    recipe = tiny.write_recipe(
        workdir, bert, {"learning_rate": 1e-20, "steps": 1}, tokenizer={"mode": "extend", "new_tokens": 60}
    )
    for steps in (0, 20):
        cli("run", recipe, "--out", steps, "--until", "pretrain", "--set", f"pretrain.head_steps={steps}")
    base, fresh, fitted = (
        load_file(folder / "model.safetensors") for folder in (bert, workdir / "0/model", workdir / "20/model")
    )
    for name, weight in base.items():
        torch.testing.assert_close(fitted[name][: len(weight)], weight, atol=1e-12, rtol=0)
    name = "bert.embeddings.word_embeddings.weight"
    assert fitted[name].isfinite().all()
    assert (fitted[name][-60:] != fresh[name][-60:]).any(1).all()
    assert tiny.curve(workdir / "20", "heldout_loss")[0] < tiny.curve(workdir / "0", "heldout_loss")[0]


@pytest.mark.parametrize("mode", ["extend", "retrain"])
@pytest.mark.parametrize("family", KINDS)
@pytest.mark.slow
def test_a_changed_vocabulary_goes_through_to_a_score_and_a_loss_per_byte(cli, workdir, model_of, family, mode):
    settings = {"tokenizer": {"mode": mode, "new_tokens": 50, "size": 400}, "benchmarks": [str(tiny.DEMO / "ner.yaml")]}
    cli("run", tiny.write_recipe(workdir, model_of(family), **settings), "--out", "run", "--set", "finetune.seeds=1")
    tokenizer, base = (
        transformers.AutoTokenizer.from_pretrained(folder) for folder in (workdir / "run/model", model_of(family))
    )
    model = transformers.AutoModelForMaskedLM.from_pretrained(workdir / "run/model")
    assert (model.config.vocab_size, model.config.pad_token_id) == (len(tokenizer), tokenizer.pad_token_id)
    assert tokenizer.get_vocab() != base.get_vocab()
    ids = tokenizer.encode("the dose, 5 mg")
    assert (ids[0], ids[-1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id)
    assert tokenizer.decode(ids, skip_special_tokens=True) == "the dose, 5 mg"

    held = [each.text for each in tiny.read_corpus(workdir / "run/corpus") if each.heldout]
    tokens = sum(map(len, tokenizer(held, add_special_tokens=False)["input_ids"]))
    summary = json.loads((workdir / "run/results.json").read_text())["pretrain"]
    assert summary["heldout_loss_per_byte_after"] == pytest.approx(
        summary["heldout_loss_after"] * tokens / len("".join(held))
    )
    report = (workdir / "run/report.html").read_text()
    assert "loss per byte" in report and "tokens per word" in report
