"""Model folders as they ship: a SentencePiece model alone, one token type, and a cased vocabulary with no settings."""

import io
import json
import string

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file, save_file

import sublang
from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.encoder.batch import pack
from sublang.encoder.forward import Encoder
from sublang.encoder.load import load_model
from sublang.encoder.row import Row
from sublang.storage.models import find_model
from tests import tiny

pytestmark = pytest.mark.slow

QUICK = [f"--set=finetune.{each}" for each in ("seeds=1", "epochs=1", "train_size=8", "dev_size=4", "test_size=4")]
QUICK += ["--set=finetune.learning_rate=1e-3"]
CASED = "has a cased vocabulary but lowercases its input"
QA, NER = tiny.DEMO / "qa.yaml", tiny.DEMO / "ner.yaml"


def save_weights(folder, family, size, **own):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=size, pad_token_id=0, max_position_embeddings=130, **sizes, **own
    )
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)


def save_vocabulary(folder, cased):
    known = tiny.wordpiece().get_vocab()
    tokens = [*sorted(known, key=known.get), *([*string.ascii_uppercase, "AIDS", "aids"] if cased else [])]
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
    return len(tokens)


def sentencepiece_only(folder):
    specials = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}
    options = {f"{name}_piece": piece for name, piece in specials.items()}
    options |= {f"{name}_id": number for number, name in enumerate(specials)}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(tiny.TEXTS),
        model_writer=(model := io.BytesIO()),
        vocab_size=300,
        minloglevel=2,
        **options,
    )
    (folder / "spm.model").write_bytes(model.getvalue())
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    save_weights(folder, "deberta-v2", 308, type_vocab_size=0, relative_attention=True, pooler_hidden_size=16)


def one_token_type(folder):
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    save_weights(folder, "roberta", save_vocabulary(folder, cased=False), type_vocab_size=1)


def cased_vocabulary(folder):
    save_weights(folder, "bert", save_vocabulary(folder, cased=True))


def from_tensorflow(folder):
    """As BioBERT and Bio_ClinicalBERT ship: transposed views, a bare cased vocabulary, and no `model_type`."""
    cased_vocabulary(folder)
    weights = load_file(folder / "model.safetensors")
    torch.save({name: weight.t().contiguous().t() for name, weight in weights.items()}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    config = json.loads((folder / "config.json").read_text())
    kept = {name: value for name, value in config.items() if name not in ("model_type", "architectures")}
    (folder / "config.json").write_text(json.dumps(kept))


def lowercasing_by_its_own_setting(folder):
    cased_vocabulary(folder)
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": true}')


FOLDERS = [sentencepiece_only, one_token_type, from_tensorflow]


@pytest.fixture
def make(workdir):
    def made(write):
        (folder := workdir / write.__name__).mkdir()
        write(folder)
        return folder

    return made


@pytest.fixture
def notes(workdir):
    return tiny.write_jsonl(
        workdir / "notes.jsonl", [{"id": at, "text": text} for at, text in enumerate(tiny.TEXTS[:2])]
    )


def pieces(folder, text):
    return transformers.AutoTokenizer.from_pretrained(folder).tokenize(text)


@pytest.mark.parametrize("write", FOLDERS)
def test_it_is_fine_tuned_and_used_under_every_command(cli, workdir, make, notes, write):
    model = make(write)
    said = [
        cli("finetune", model, "--benchmark", QA, "--out", "tuned", *QUICK),
        cli("embed", model, notes),
        cli("search", model, notes, "fever"),
        cli("fill", model, "The ___ rose."),
        cli("export", model, "--out", "encoder"),
    ]
    assert not any(CASED in each.err for each in said)
    if write is from_tensorflow:
        assert pieces("encoder", "AIDS aids") == pieces("tuned/model", "AIDS aids") == ["AIDS", "aids"]
    assert np.isfinite(json.loads(said[1].out.splitlines()[0])["embedding"]).all()
    assert len(json.loads(said[2].out)["hits"]) == 2 and len(json.loads(said[3].out)["fillings"]) == 5

    cli("export", "tuned", "--out", "exported")
    own, exported = (cli("predict", each, notes, "--question", "What rose?") for each in ("tuned", "exported"))
    assert own.out == exported.out and own.out.count('"answers"') == 2 and CASED not in own.err
    # The export takes a pair of texts in plain transformers too.
    inputs = transformers.AutoTokenizer.from_pretrained("exported")("what rose?", "the dose", return_tensors="pt")
    stock = transformers.AutoModelForQuestionAnswering.from_pretrained("exported")
    assert stock(**inputs).start_logits.shape == inputs["input_ids"].shape
    if write is sentencepiece_only:
        theirs = sentencepiece.SentencePieceProcessor(str(model / "spm.model")).encode(tiny.TEXTS[0], out_type=str)
        assert pieces("exported", tiny.TEXTS[0]) == theirs


def test_a_pairs_second_text_has_type_0_if_the_model_has_no_other(make):
    stock = transformers.AutoModelForMaskedLM.from_pretrained(make(one_token_type)).eval()
    ids, encoder = np.array([2, 20, 3, 30, 31, 3]), Encoder(stock)
    found = encoder(pack([Row(ids, np.arange(6), np.array([0, 0, 0, 1, 1, 1]))], torch.device("cpu")))
    assert encoder.fast
    torch.testing.assert_close(found, stock(torch.from_numpy(ids)[None]).logits[0])


def test_case_is_kept_on_request_and_saved(cli, make):
    command = ("finetune", make(lowercasing_by_its_own_setting), "--benchmark", NER, "--out", "out", *QUICK)
    assert CASED not in cli(*command, "--set", "tokenizer.lowercase=false").err
    assert pieces("out/model", "AIDS aids") == ["AIDS", "aids"]
    assert "has moved or changed" not in cli("export", "out", "--out", "exported").err


def test_an_uncased_model_keeps_lowercasing_beside_a_cased_one(cli, workdir, make, bert):
    cased, flags = make(lowercasing_by_its_own_setting), ("--benchmark", NER, "--out", "out", *QUICK)
    assert cli("evaluate", bert, cased, *flags).err.count(CASED) == 1
    again = cli("evaluate", bert, cased, *flags, "--set", "tokenizer.lowercase=false").err
    assert CASED not in again and f"{bert}, seed 0: reused" in again and f"{cased}, seed 0: running again" in again


def test_a_checkpoint_from_tensorflow_is_pretrained(cli, workdir, make):
    cli("run", tiny.write_recipe(workdir, make(from_tensorflow)), "--out", "out", "--until", "pretrain")
    assert transformers.AutoModelForMaskedLM.from_pretrained("out/model").config.model_type == "bert"
    assert pieces("out/model", "AIDS aids") == ["AIDS", "aids"]


def test_a_cased_teacher_sees_case(make):
    teacher = find_model(str(make(cased_vocabulary)))
    vocabulary = Vocabulary.load(teacher.folder)
    assert teacher.lowercase is False
    assert vocabulary.encode_words(("AIDS",)) != vocabulary.encode_words(("aids",))


@pytest.mark.parametrize("family", ["deberta", "deberta-v2"])
def test_debertas_stored_head_is_used_unless_it_was_trained_to_detect(tmp_path, family):
    folder = tiny.save_model(tmp_path, family, legacy=False, type_vocab_size=0)
    stock = transformers.AutoModelForMaskedLM.from_pretrained(folder).eval()
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({name: config[name] for name in config if name != "legacy"}))
    weights = load_file(folder / "model.safetensors")
    stock.lm_predictions.lm_head.bias.data = weights["lm_predictions.lm_head.bias"].normal_()
    save_file(weights, folder / "model.safetensors")
    loaded, ids = load_model(find_model(str(folder)), "mlm", 0), torch.arange(5, 20)[None]
    assert not loaded.new
    torch.testing.assert_close(loaded.model(ids).logits, stock(ids).logits)

    save_file(weights | {"mask_predictions.dense.bias": torch.zeros(32)}, folder / "model.safetensors")
    assert load_model(find_model(str(folder)), "mlm", 0).new


def test_ettin_takes_the_fast_forward(tmp_path):
    folder = tiny.save_model(tmp_path, "modernbert", position_embedding_type="sans_pos")
    assert Encoder(load_model(find_model(str(folder)), "mlm", 0).model).fast


def test_eurobert_classifies(cli, workdir, notes):
    model = tiny.save_model(
        workdir / "euro", "eurobert", num_key_value_heads=4, bos_token_id=2, eos_token_id=3, mask_token_id=4
    )
    cli("finetune", model, "--benchmark", tiny.DEMO / "classify.yaml", "--out", "out", *QUICK)
    found = json.loads(cli("predict", "out", notes).out.splitlines()[0])
    (expected,) = transformers.pipeline("text-classification", "out/model")(
        tiny.TEXTS[0], truncation=True, max_length=130
    )
    assert found["scores"][expected["label"]] == pytest.approx(expected["score"], abs=0.05)


def test_a_tokenizer_that_cannot_lowercase_refuses_the_key(cli, workdir, model_of):
    command = ("evaluate", model_of("roberta"), "--benchmark", NER, "--set", "tokenizer.lowercase=true")
    assert "has no such setting" in cli(*command, status=2).err


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["keep", "extend", "retrain"])
@pytest.mark.parametrize("write", FOLDERS)
def test_it_is_adapted_and_compared(cli, workdir, make, notes, write, mode):
    tokenizer = {"mode": mode} | {"keep": {}, "extend": {"new_tokens": 10}, "retrain": {"size": 300}}[mode]
    recipe = tiny.write_recipe(workdir, model := make(write), benchmarks=[str(QA)], tokenizer=tokenizer)
    assert CASED not in cli("run", recipe, "--out", "out", *QUICK).err
    assert cli("predict", "out", notes, "--question", "What rose?").out.count('"answers"') == 2
    cli("evaluate", model, "out/model", "--benchmark", NER, "--out", "compared", *QUICK)
    assert len(sublang.Results.load("compared").comparisons) == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ["onnx", "sentence-transformers", "mlflow"])
@pytest.mark.parametrize("write", FOLDERS)
def test_it_is_exported_to_every_runtime(make, write, form):
    assert sublang.export(make(write), form, out=None if form == "mlflow" else "out").difference < 1e-4
