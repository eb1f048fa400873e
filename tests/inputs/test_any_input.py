"""Properties of the readers and the recipe loader: records or a located error, and never a silent loss."""

import csv
import gzip
import io
import json
import math
import zipfile
from collections import Counter

import docx
import openpyxl
import pytest
import yaml
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sublang.config.recipe_files import SHIPPED, load_recipe
from sublang.errors import SublangError
from sublang.eval.data.benchmark import load_benchmark
from sublang.inputs import limits
from sublang.jobs.inspect import read_records
from tests import tiny
from tests.domains.test_sources import pubmed
from tests.eval.data.test_formats import NER_FILES, TEXT

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], report_multiple_bugs=False)
QA = {"id": "q", "question": "How much?", "answers": [{"text": "5 mg", "answer_start": 8}]}
CHOICES = [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]
RECORDS = {
    "corpus": [
        {"id": 1, "text": "a"},
        {"id": 1, "casebody": {"data": {"head_matter": "h", "opinions": [{"text": "o"}]}}},
        {"plain_text": "", "html": "<p>a</p>"},
        {"title": "t", "abstract": [{"text": "a"}], "body_text": [{"section": "s", "text": "b"}]},
        {"passages": [{"sentences": [{"text": "a"}]}]},
    ],
    "ner": [
        {"words": ["a", "b"], "tags": ["B-X", "O"], "group": 1},
        *(json.loads(NER_FILES[name]) for name in ("a.jsonl", "b.jsonl", "a.json")),
    ],
    "qa": [
        {"data": [{"title": "t", "paragraphs": [{"context": "Dose is 5 mg.", "qas": [QA]}]}]},
        {**QA, "context": "Dose is 5 mg.", "answers": {"text": ["5 mg"], "answer_start": [8]}},
        {"id": "q", "body": "b", "type": "factoid", "snippets": [{"text": "s"}], "exact_answer": [["s"]]},
    ],
    "choice": [
        {"question": {"stem": "s", "choices": CHOICES}, "answerKey": "A"},
        {"question": "q", "choices": {"label": ["A", "B"], "text": ["x", "y"]}, "answer": 1},
        {"7": {"QUESTION": "q", "CONTEXTS": ["c"], "final_decision": "no"}},
    ],
    "classify": [{"text": "a b", "label": "x", "head": [0, 1], "tail": "b"}, {"text": "a", "labels": ["x"]}],
}


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, inner in members.items():
            archive.writestr(zipfile.ZipInfo(name), inner, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def saved(document):
    document.save(content := io.BytesIO())
    return content.getvalue()


def workbook():
    book = openpyxl.Workbook()
    for row in (["text", "label"], ["a", "x"]):
        book.active.append(row)
    return saved(book)


FILES = [
    *(("ner", name, content.encode()) for name, content in NER_FILES.items()),
    *((kind, "a.json", json.dumps(records[0], indent=1).encode()) for kind, records in RECORDS.items()),
    ("classify", "a.csv", b'Title\r\ntext;label\r\n"a;b";NA\r\nc;01\r\n'),
    ("classify", "a.xlsx", workbook()),
    ("qa", "a.csv", "question,context,answers\nq,a b,b\n".encode("utf-16")),
    ("choice", "a.tsv", b"question\tA\tB\tanswer\nq\tx\ty\tB\n"),
    ("corpus", "a.csv", b'id,text\n1,"a\nb"\n'),
    ("corpus", "a.xml", pubmed((1, "T<sup>2</sup>", "<AbstractText>a</AbstractText>"), deleted=[2]).encode()),
    ("corpus", "a.nxml", b"<article><body><sec><p>a<xref>1</xref></p></sec></body></article>"),
    ("corpus", "a.html", b"<!doctype html><p>a<sub>2</sub><table><tr><td>1</table>"),
    ("corpus", "a.docx", saved(docx.Document())),
    ("corpus", "a.zip", zipped(a=b"text", b=gzip.compress(b'{"text": "a"}', mtime=0))),
    ("corpus", "a.jsonl.zst", zstandard.compress(b'{"text": "a"}\n' * 3)),
    *(("corpus", name, NER_FILES[name].encode()) for name in ("a.pubtator", "a.xml")),
    ("recipe", "a.yaml", (SHIPPED / "legal-cpu.yaml").read_bytes().replace(b"extends: legal", b"model: m")),
]
PIECES = [
    *(bytes([each]) for each in b"\0\n\r\t\"',;|<>[]{}:&*!#-\\ 9\xff\xe9"),
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"9" * 5000,
]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=3)),
    min_size=1,
    max_size=3,
)
ODD_VALUES = [None, True, -1, 0, 10**12, 0.5, math.inf, math.nan, "", "O", "[", "\0", "\ud800"]
ODD_VALUES += [[], [None], [[]], [0, 1], ["a"], {}, {"text": None}, {"text": ["a"]}, {1: "a"}]


def read(path, kind):
    return list(read_records(str(path), kind, (), Counter()))


def assert_read_or_located(path, kind):
    try:
        json.dumps(read(path, kind), ensure_ascii=False).encode()
    except SublangError as error:
        assert str(path.with_suffix("")) in str(error)


def with_one_part_replaced(value, replacements):
    """Every such copy."""
    yield from replacements
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for changed in with_one_part_replaced(value[key], replacements):
            copy = value.copy()
            copy[key] = changed
            yield copy


@pytest.mark.parametrize(("kind", "name", "content"), FILES, ids=[f"{kind}-{name}" for kind, name, _ in FILES])
@in_one_folder
@given(edits)
@pytest.mark.slow
def test_a_file_with_any_bytes_changed_is_read_or_located(tmp_path, kind, name, content, changes):
    for where, length, piece in changes:
        at = int(where * len(content))
        content = content[:at] + piece + content[at + length :]
    (tmp_path / name).write_bytes(content)
    (tmp_path / "a.txt").write_text(TEXT)
    assert_read_or_located(tmp_path / name, kind)


@pytest.mark.parametrize(("kind", "record"), [(kind, each) for kind, records in RECORDS.items() for each in records])
def test_a_record_with_an_odd_value_in_any_field_is_read_or_located(tmp_path, kind, record):
    assert read(tiny.write_jsonl(tmp_path / "a.jsonl", [record]), kind)
    for changed in with_one_part_replaced(record, ODD_VALUES):
        assert_read_or_located(tiny.write_jsonl(tmp_path / "a.jsonl", [changed]), kind)


@pytest.mark.parametrize("name", ["medical", "ncbi_disease", "lexglue_scotus"])
@in_one_folder
@given(st.sampled_from(ODD_VALUES), st.integers(0, 500))
@pytest.mark.slow
def test_settings_with_an_odd_value_in_any_key_load_or_are_located(tmp_path, name, value, place):
    load = load_recipe if name == "medical" else load_benchmark
    choices = list(with_one_part_replaced(load(name).model_dump(), [value]))
    (path := tmp_path / "a.yaml").write_text(yaml.safe_dump(choices[place % len(choices)]))
    try:
        assert load(str(path)).name
    except SublangError as error:
        assert str(path) in str(error)


@in_one_folder
@given(
    st.lists(
        st.sampled_from(['{"text": "a"}', '{"text": ""}', '{"text": "a', "{}", "7", "x", '{"text": []}']), min_size=1
    )
)
def test_every_line_of_a_corpus_is_a_document_or_counted(tmp_path, lines):
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    found = list(read_records(str(tmp_path / "a.jsonl"), "corpus", ["max_broken=1"], notes := Counter()))
    assert len(found) + notes["broken"] == len(lines)


@pytest.mark.parametrize("kind", ["corpus", "classify"])
@in_one_folder
@given(
    st.lists(
        st.tuples(st.text('aé“µ ,;\t"\n', max_size=8), st.sampled_from(["NA", "01", "1", "null"])),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([["text", "label"], [" Text", "LABEL "]]),
    st.sampled_from([[], [["Export of May"], []]]),
)
def test_a_table_gives_the_same_records_however_it_was_saved(
    tmp_path, kind, rows, encoding, delimiter, ending, header, title
):
    rows = [(f"Row {text}.", label) for text, label in rows]
    with (path := tmp_path / "my table.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator=ending).writerows([*title, header, ["", ""], *rows, []])
    # Such a cell may look like two rows of a TSV that has plain quotes.
    is_ambiguous = delimiter == "\t" and any("\t" in text and "\n" in text for text, _ in rows)
    found = list(read_records(str(path), kind, ["quotes=true"] * is_ambiguous, Counter()))
    assert [each["text"] for each in found] == [text for text, _ in rows]
    assert kind == "corpus" or [each["labels"] for each in found] == [(label,) for _, label in rows]


def nested(depth):
    return zipped(a=nested(depth - 1)) if depth else b"text"


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
OVER_A_LIMIT = {
    "a.txt.zst": ("corpus", lambda: zstandard.compress(b"a" * 200_000_000), "unpacks to over 250 times"),
    "a.docx": ("corpus", lambda: zipped(a=b"a" * 130_000_000), "unpacks to over 250 times"),
    "a.zip": ("corpus", lambda: nested(limits.ARCHIVE_DEPTH + 1), "nest more than 8 deep"),
    "a.txt": ("corpus", lambda: b"a" * (limits.DOCUMENT_CHARACTERS + 1), "set the source's unit"),
    "a.jsonl": ("classify", lambda: b'{"text": ' + b"[" * 100_000, "a.jsonl:1: it nests"),
    "b.jsonl": ("classify", lambda: b'{"label": 1, "text": ' + b"[" * 700 + b"]" * 700 + b"}", "it nests"),
    "a.nxml": (
        "corpus",
        lambda: b"<article><body>" + b"<p>" * 1500 + b"</p>" * 1500 + b"</body></article>",
        "it nests",
    ),
    "a.yaml": ("recipe", ALIASES.encode, "aliases spelt out"),
    "b.yaml": ("recipe", lambda: b"a: &a [*a]", "aliases spelt out"),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.exhaustive] * name.endswith(".zst")) for name in OVER_A_LIMIT]
)
def test_what_is_over_a_limit_is_refused(tmp_path, cli, name):
    kind, content, message = OVER_A_LIMIT[name]
    (tmp_path / name).write_bytes(content())
    assert message in cli("inspect", tmp_path / name, "--kind", kind, status=2).err


@pytest.mark.parametrize("content", ['{"text": "' + "a" * 100 + '"}', "[\n" + '{"text": "a"},\n' * 10])
def test_a_line_or_a_whole_file_over_the_limit_is_refused(tmp_path, monkeypatch, content):
    monkeypatch.setattr(limits, "WHOLE_CHARACTERS", 100)
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(SublangError, match="would be read in one piece"):
        read(tmp_path / "a.json", "corpus")


def test_a_link_back_to_its_own_folder_is_refused_and_another_is_followed(tmp_path):
    for name in ("texts/inner", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.txt").write_text(name)
    (tmp_path / "texts/more").symlink_to(tmp_path / "elsewhere")
    assert len(read(tmp_path / "texts", "corpus")) == 2
    (tmp_path / "texts/inner/again").symlink_to(tmp_path / "texts")
    with pytest.raises(SublangError, match="again: this link leads back"):
        read(tmp_path / "texts", "corpus")
