import bz2
import gzip
import json
import lzma

import numpy as np
import pytest
import transformers
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from sublang.domains.corpus import build_corpus, read_corpus
from sublang.domains.recipe import Corpus, Source, load_recipe
from sublang.domains.sources import Document, read_source
from sublang.domains.store import Split, build_store, open_split
from sublang.domains.vocabulary import Vocabulary
from sublang.errors import SublangError
from sublang.pretrain.sampler import Sequences
from tests import tiny

COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstandard.compress}


def read(path, **settings):
    return [(each.id, each.text) for each in read_source(Source(path=str(path), **settings))]


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_json_lines_are_read_under_any_compression_and_in_several_members(tmp_path, ending):
    parts = ['{"id": 1, "text": "5 µg/kg"}\n\n', '{"text": "a\u2028b", "year": null}\r\n']
    path = tmp_path / f"a.jsonl{ending}"
    path.write_bytes(b"".join(COMPRESSORS[ending](part.encode()) for part in parts))
    assert read(path) == [("1", "5 µg/kg"), (f"{path.name}:3", "a\u2028b")]


@pytest.mark.parametrize("ending", [".gz", ".bz2", ".xz", ".zst"])
def test_a_file_cut_short_is_an_error(tmp_path, ending):
    path = tmp_path / f"a.txt{ending}"
    path.write_bytes(COMPRESSORS[ending]("\n".join(tiny.TEXTS).encode())[:-40])
    with pytest.raises(SublangError, match="damaged"):
        read(path)


def test_a_text_file_is_one_document_unless_the_source_says_otherwise(tmp_path):
    path = tmp_path / "odd [1] name" / "a.txt"
    path.parent.mkdir()
    path.write_text("one\ntwo\n \nthree\n")
    assert read(path) == read(path.parent) == read(path.parent / "*.txt") == [("a.txt", "one\ntwo\n \nthree\n")]
    assert read(path, unit="paragraph") == [("a.txt:1", "one\ntwo"), ("a.txt:4", "three")]
    assert read(path, unit="line", max_documents=2) == [("a.txt:1", "one"), ("a.txt:2", "two")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"text": "a"}\n{"text": \n', r"a.jsonl:2: not valid JSON"),
        (b'{"text": "a"}\n{"Text": "b"}\n', r'a.jsonl:2: no field "text".* Did you mean "Text"'),
        (b'{"text": 3}\n', r'a.jsonl:1: "text" is a int'),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(SublangError, match=message):
        read(tmp_path / "a.jsonl")


@pytest.mark.parametrize("name", ["scientific-cpu", "medical-cpu", "legal-cpu"])
def test_hub_sources_stream_from_local_files_with_their_columns(tmp_path, name):
    rows = [
        {"id": f"d{n}", "text": text, "source": "x", "metadata": {"license": "CC0"}}
        for n, text in enumerate(tiny.TEXTS)
    ]
    (tmp_path / "part-0000.json.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    for source in load_recipe(name).corpus.sources:
        local = source.model_copy(update={"dataset": str(tmp_path), "max_documents": 5})
        assert list(read_source(local)) == [Document(row["id"], row["text"]) for row in rows[:5]]


def test_the_split_is_by_document_whatever_the_order_and_drops_are_counted(tmp_path):
    held = []
    for name, texts in (("forward", tiny.TEXTS), ("backward", tiny.TEXTS[::-1])):
        source = tiny.write_jsonl(tmp_path / f"{name}.jsonl", [{"text": text} for text in [*texts, " ", None]])
        (tmp_path / name).mkdir()
        stats = build_corpus(Corpus(sources=[Source(path=str(source))], heldout=0.1), tmp_path / name)
        assert (stats["read"], stats["kept"], stats["dropped"], stats["heldout"]) == (42, 40, {"empty": 2}, 4)
        held.append({document.text for document, is_held in read_corpus(tmp_path / name) if is_held})
    assert held[0] == held[1] and len(held[0]) == 4


def test_one_document_cannot_be_split(tmp_path):
    (tmp_path / "a.txt").write_text("only one")
    with pytest.raises(SublangError, match="unit=paragraph"):
        build_corpus(Corpus(sources=[Source(path=str(tmp_path / "a.txt"))]), tmp_path)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_long_document_is_split_and_no_token_is_lost(tmp_path, model_of, family):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_of(family))
    tokenizer.backend_tokenizer.enable_truncation(16)  # as MiniLM's tokenizer.json does
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    vocabulary, text = Vocabulary.load(tmp_path / "tokenizer"), " ".join(tiny.TEXTS)
    build_store([(Document("a", text), False), (Document("b", "the dose"), True)], 2, vocabulary, tmp_path)
    sequences = Sequences(open_split(tmp_path, "train"), vocabulary.single, 32)
    rows = [sequences[index].tolist() for index in range(len(sequences))]
    assert [token for row in rows for token in row[1:-1]] == tokenizer(text, add_special_tokens=False)["input_ids"]
    assert {(row[0], row[-1]) for row in rows} == {(tokenizer.cls_token_id, tokenizer.sep_token_id)}
    assert max(map(len, rows)) == 32 and len(rows) > 50

    (tmp_path / "train.bin").write_bytes(b"\0\0")
    with pytest.raises(SublangError, match="cut short"):
        open_split(tmp_path, "train")


@given(lengths=st.lists(st.integers(1, 70), min_size=1), room=st.integers(1, 30))
def test_pieces_cover_every_document_and_join_none(lengths, room):
    offsets = np.cumsum([0, *lengths])
    bounds = Split(np.zeros(offsets[-1]), offsets).cut(room)
    assert set(offsets) <= set(bounds)
    assert 0 < np.diff(bounds).min() <= np.diff(bounds).max() <= room


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_frames_and_words_match_the_tokenizer(model_of, family):
    """Pitfall 31, and the special tokens around one text and two."""
    vocabulary, tokenizer = (
        Vocabulary.load(model_of(family)),
        transformers.AutoTokenizer.from_pretrained(model_of(family)),
    )
    first, second = (np.array(each.ids) for each in vocabulary.encode(["what dose?", "a low one"]))
    expected = tokenizer("what dose?", "a low one", return_token_type_ids=True)
    assert vocabulary.pair.ids(first, second).tolist() == expected["input_ids"]
    assert vocabulary.pair.types(first, second).tolist() == expected["token_type_ids"]
    pieces = vocabulary.encode_words(("acute", "renal", "failure"))
    assert vocabulary.single.ids(np.concatenate(pieces)).tolist() == tokenizer(" acute renal failure")["input_ids"]
    assert vocabulary.mask_id not in vocabulary.encode([f"a {tokenizer.mask_token} b"])[0].ids
