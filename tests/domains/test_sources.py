import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from collections import Counter

import docx
import pyarrow.parquet
import pytest
import zstandard
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from sublang.config.recipe import Source
from sublang.config.recipe_files import load_recipe
from sublang.domains.document import Document
from sublang.domains.readers import READERS, Reader, detect
from sublang.domains.sources import partition_source, read_source
from sublang.errors import SublangError
from sublang.inputs.files import open_entry
from tests import tiny

COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstandard.compress}


def read(path, **settings):
    return [(each.id, each.text) for each in read_source(Source(path=str(path), **settings), Counter())]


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
        (b'{"text": "a"}\n{"texts": "b"}\n', r'a.jsonl:2: no field "text".* Did you mean "texts"'),
        (b'{"text": 3}\n', r'a.jsonl:1: "text" is 3, not text'),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(SublangError, match=message):
        read(tmp_path / "a.jsonl")


def test_broken_records_are_skipped_counted_and_located(tmp_path, cli):
    (folder := tmp_path / "in").mkdir()
    good = [json.dumps({"text": text}) for text in tiny.made_up_texts(200, 20)]
    (folder / "a.jsonl").write_text("\n".join(['{"text": ', *good, "7", '{"text": 3}', '{"other": "a"}']))
    (folder / "b.csv").write_text("id,text\n1,a,b\n2,after the broken row\n")
    (folder / "c.pdf").write_bytes(b"%PDF-1.4 cut")
    (folder / "d.nxml").write_text("<article>\n<body><p></body></article>")
    (folder / "e.txt").write_text("1|t|Title\nstray line\n1|a|Abstract\n")
    corpus = tiny.build(tmp_path, sources=[{"path": str(folder)}])
    assert (corpus.stats["kept"], corpus.stats["dropped"]) == (202, {"broken": 8})
    assert [line["problem"].removeprefix(f"{folder}/").split(": ")[0] for line in corpus.dropped] == [
        *(f"a.jsonl:{line}" for line in (1, 202, 203, 204)),
        *("b.csv:2", "c.pdf", "d.nxml:2", "e.txt:2"),
    ]
    shown = cli("inspect", folder, "--kind", "corpus")
    assert (json.loads(shown.out)["records"], json.loads(shown.out)["broken"]) == (202, 8)
    assert "a.jsonl:1: not valid JSON" in shown.err


def test_too_many_broken_records_in_any_source_stop_the_build(tmp_path):
    large = tiny.write_jsonl(tmp_path / "large.jsonl", [{"text": text} for text in tiny.made_up_texts(200, 20)])
    small = tiny.write_jsonl(tmp_path / "small.jsonl", [{"text": "a"}, {"text": "b"}, {"text": "c"}, {}])
    with pytest.raises(SublangError, match=r"small.jsonl:4: no field.* 1 of 4, which is more than the 5%"):
        tiny.build(tmp_path / "strict", sources=[{"path": str(large)}, {"path": str(small)}])
    assert tiny.build(tmp_path, sources=[{"path": str(small), "max_broken": 0.25}]).stats["kept"] == 3


def test_a_wrong_field_is_refused_without_reading_to_the_end(tmp_path):
    with pytest.raises(SublangError, match="1,000 of 1,000"):
        read(tiny.write_jsonl(tmp_path / "a.jsonl", [{"body": "a"}] * 3000))


@pytest.mark.parametrize("name", ["scientific-cpu", "medical-cpu", "legal-cpu"])
def test_hub_sources_stream_from_local_files_with_their_columns(tmp_path, name):
    rows = [
        {"id": f"d{n}", "text": text, "source": "x", "metadata": {"license": "CC0"}}
        for n, text in enumerate(tiny.TEXTS)
    ]
    (tmp_path / "part-0000.json.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    for source in load_recipe(name).corpus.sources:
        local = source.model_copy(update={"dataset": str(tmp_path), "max_documents": 5})
        assert list(read_source(local, Counter())) == [Document(row["id"], row["text"]) for row in rows[:5]]


@pytest.fixture
def text_of(tmp_path):
    def run(content, name="file.xml"):
        (tmp_path / name).write_text(content)
        ((_, text),) = read(tmp_path / name)
        return text

    return run


def pubmed(*citations, deleted=()):
    articles = "".join(
        f"<PubmedArticle><MedlineCitation><PMID>{pmid}</PMID><Article><ArticleTitle>{title}</ArticleTitle>"
        f"<Abstract>{abstract}</Abstract></Article></MedlineCitation></PubmedArticle>"
        for pmid, title, abstract in citations
    )
    notices = "".join(f"<PMID>{pmid}</PMID>" for pmid in deleted)
    return f"<PubmedArticleSet>{articles}<DeleteCitation>{notices}</DeleteCitation></PubmedArticleSet>"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("Low CO<sub>2</sub> slowed <i>E. coli</i> at 10<sup>5</sup> cells.", "Low CO2 slowed E. coli at 10^5 cells."),
        ("<b>un</b><i>broken <u>and</u></i> Ca<sup>2+</sup>, Na<sup>+</sup>", "unbroken and Ca^2+, Na+"),
        ("10<sub>2</sub> 10<sup>-3</sup>4 H<sub>2</sub>3", "10_2 10^(-3)4 H_(2)3"),
        ("<math xmlns='http://www.w3.org/1998/Math/MathML'><msup><mn>10</mn><mn>5</mn></msup></math>", "10^5"),
    ],
)
def test_inline_markup_keeps_all_text_and_fuses_no_digits(text_of, markup, text):
    """An abstract must not stop at its first inline tag, or lose an exponent."""
    assert text_of(pubmed((1, markup, f"<AbstractText>{markup}</AbstractText>"))) == f"{text}\n\n{text}"


def test_each_section_of_an_abstract_appears_once(text_of):
    """Sections with an empty label, or with nothing but markup, must not be lost or run together."""
    sections = {"AIM": "To see.", "": "<b>No change.</b>", "RESULT": "None."}
    abstract = "".join(f'<AbstractText Label="{label}">{text}</AbstractText>' for label, text in sections.items())
    assert text_of(pubmed((1, "T", abstract))) == "T\n\nAIM: To see.\nNo change.\nRESULT: None."


def test_revisions_and_deletions_apply_in_file_order(tmp_path, cli):
    """Records that an update file revises or deletes must not stay. PMID 3 is deleted and later issued again."""
    files = [
        pubmed((1, "old one", ""), (2, "two", ""), (3, "three", ""), deleted=[3]),
        pubmed((1, "new one", ""), (3, "three is back", ""), deleted=[2, 9]),
    ]
    for number, content in enumerate(files):
        (tmp_path / f"pubmed{number}.xml").write_text(content)
    corpus, expected = tiny.build(tmp_path, sources=[{"path": str(tmp_path / "*.xml")}]), ["new one", "three is back"]
    assert [each.text for each in corpus.kept] == expected
    assert [(line["id"], line["reason"]) for line in corpus.dropped] == [
        ("1", "revised"),
        ("2", "deleted"),
        ("3", "revised"),
    ]
    shown = cli("inspect", tmp_path / "*.xml", "--kind", "corpus", "--records").out
    assert [json.loads(line)["text"] for line in shown.splitlines()] == expected


def test_jats_blocks_appear_once_at_any_depth_and_never_run_together(tmp_path):
    """Nested paragraphs must not go missing, and the cells 12 and 7 must not become 127."""
    (tmp_path / "a.nxml").write_text(
        "<article><front><article-meta><article-id pub-id-type='pmc'>7</article-id></article-meta></front><body>"
        "<sec><sec><title>Doses</title><p>Before<table-wrap><table><tr><td>12</td><td>7</td></tr>"
        "<tr><td><p>3</p></td></tr></table></table-wrap>after 2010<xref>4</xref>."
        "<list><list-item><p>1</p></list-item><list-item><p>2</p></list-item></list>"
        "</p></sec></sec></body><back><ref-list><ref>Cited</ref></ref-list></back></article>"
    )
    notes = Counter()
    (document,) = read_source(Source(path=str(tmp_path)), notes)
    assert document == Document("PMC7", "Doses\n\nBefore\n\n12 | 7\n3\n\nafter 2010[4].\n\n1\n\n2")
    assert notes == {"files_jats": 1, "elements_left_out_ref-list": 1}


def test_xml_reads_no_other_file_and_names_a_broken_line(tmp_path, text_of):
    (tmp_path / "other.txt").write_text("private")
    doctype = f'<!DOCTYPE PubmedArticleSet [<!ENTITY x SYSTEM "file://{tmp_path}/other.txt">]>'
    assert text_of(doctype + pubmed((1, "a &x; b", ""))) == "a &x; b"
    with pytest.raises(SublangError, match=r"file.xml:2: not valid XML"):
        text_of(pubmed((1, "a\n<i>b", "")))


def test_html_keeps_its_blocks_and_drops_scripts_styles_and_menus(text_of):
    page = (
        "<!doctype html><title>T</title><style>p{}</style><nav>Menu</nav><h1>Article&nbsp;1</h1>"
        "<p>one<br>t<b>w</b>o<!-- c -->"
        '<span class="star-pagination">*12</span> 3<p>four<script>x()</script><table><tr><td>(a)<td><p>five</table>'
    )
    assert text_of(page, "page.txt") == "Article\xa01\n\none\ntwo 3\n\nfour\n\n(a) | five"


def test_mixed_types_and_unused_fields_do_no_harm(tmp_path):
    """A field that is null at first, or mixes numbers and strings, must not stop the file from loading."""
    rows = [
        {"id": 1, "text": "a", "year": None, "spans": []},
        {"id": "1a", "text": "b", "year": 2020, "spans": [[0, 2, "GENE"]]},
    ]
    assert read(tiny.write_jsonl(tmp_path / "a.jsonl", rows)) == [("1", "a"), ("1a", "b")]


def test_tables_parquet_and_json_give_the_same_documents(tmp_path):
    rows = [{"PMID": "01", "title": "NA", "content": 'a, "b"\nc'}, {"PMID": "2", "title": "t", "content": ""}]
    (tmp_path / "a.csv").write_text('Export\nPMID;Title;Content\n01;NA;"a, ""b""\nc"\n2;t;\n')
    (tmp_path / "a.json").write_text(json.dumps({"results": rows}, indent=1))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        assert read(path, text_field=["title", "content"], id_field="pmid") == [("01", 'NA\n\na, "b"\nc'), ("2", "t")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(
            ("Sjögren's: 5 µg/kg, “§ 1983”\n", name)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
        ),
        ("plain\n" * 20_000 + "café\n", "cp1252"),
        ("Пациент получил пять миллиграммов препарата утром и вечером, после еды.\n" * 5, "cp1251"),
        ("患者は朝と夕方に薬を服用し、症状は二日で改善しました。\n" * 5, "shift_jis"),
    ],
    ids=lambda value: value[:9],
)
def test_encodings_are_detected(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read(tmp_path / "a.txt") == [("a.txt", text)]


def test_a_source_may_state_its_encoding(tmp_path):
    (tmp_path / "a.txt").write_bytes("Łódź".encode("cp1250"))
    assert read(tmp_path, encoding="cp1250") == [("a.txt", "Łódź")]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.txt", b'{"text": "a"}', "json"),
        ("a.txt", b"1|t|Title", "pubtator"),
        ("a.txt", b"<article/>", "jats"),
        ("a.html", b"<article/>", "html"),
        ("a.xml", b"<!doctype html><article/>", "html"),
        ("a.xml", b"<other/>", None),
        ("a.txt", b"%PDF-1.4", "pdf"),
        ("a.xlsx", b"PK\x03\x04\x14\0", None),
        ("a.tar", b"PAR1".ljust(257, b"\0") + b"ustar\0", "tar"),
    ],
)
def test_magic_bytes_decide_a_format_before_content_and_content_before_the_suffix(tmp_path, name, content, kind):
    (tmp_path / name).write_bytes(content)
    with open_entry(tmp_path / name) as entry:
        assert detect(entry) == kind


def test_a_new_format_takes_one_table_entry(tmp_path, monkeypatch):
    def read_sign(entry, name, source):
        yield Document(name, entry.text().removeprefix("SIGN "))

    reader = Reader(read_sign, content=lambda entry: entry.start.startswith("SIGN "), suffixes=(".sign",))
    monkeypatch.setitem(READERS, "sign", reader)
    (tmp_path / "a.txt").write_text("SIGN one")
    (tmp_path / "b.sign").write_text("two")
    assert read(tmp_path) == [("a.txt", "one"), ("b.sign", "two")]


def test_archives_nest_and_other_files_are_counted(tmp_path):
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        archive.writestr("b.jsonl.gz", gzip.compress(b'{"text": "two"}'))
        archive.writestr("__MACOSX/._b.txt", "junk")
    with tarfile.open(tmp_path / "all.tgz", "w:gz") as archive:
        for name, content in {"x/a.txt": b"one", "x/figure.png": b"\x89PNG\0", "in.zip": inner.getvalue()}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    notes = Counter()
    found = list(read_source(Source(path=str(tmp_path)), notes))
    assert found == [Document("all.tgz/x/a.txt", "one"), Document("all.tgz/in.zip/b.jsonl.gz:1", "two")]
    assert notes["files_skipped_png"] == 1

    (tmp_path / "all.tgz").write_bytes((tmp_path / "all.tgz").read_bytes()[:-30])
    with pytest.raises(SublangError, match=r"all.tgz.*damaged"):
        read(tmp_path)
    (tmp_path / "figure.png").write_bytes(b"\x89PNG\0")
    with pytest.raises(SublangError, match=r"figure.png: not in a corpus format"):
        read(tmp_path / "figure.png")


def test_a_pdf_gives_its_text_layer_or_a_reason(tmp_path):
    for name, pages in {"text.pdf": ["The appeal is denied.", "So ordered."], "scan.pdf": [""]}.items():
        with PdfPages(tmp_path / name) as pdf:
            for text in pages:
                figure = Figure()
                figure.text(0.1, 0.5, text)
                pdf.savefig(figure)
    assert list(read_source(Source(path=str(tmp_path)), Counter())) == [
        Document("scan.pdf", "", drop_reason="no_text_layer"),
        Document("text.pdf", "The appeal is denied.\n\fSo ordered."),
    ]
    with pytest.raises(SublangError, match="no text layer: run OCR"):
        tiny.build(tmp_path / "run", sources=[{"path": str(tmp_path / "scan.pdf")}])


def test_a_docx_gives_paragraphs_tables_and_tracked_insertions_in_order(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("At 10")
    paragraph.add_run("5").font.superscript = True
    inserted = docx.oxml.OxmlElement("w:ins")
    inserted.append(paragraph.add_run(" cells")._r)
    paragraph._p.append(inserted)
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("12", "7"), strict=True):
        cell.text = text
    document.add_paragraph("End.")
    document.save(tmp_path / "a.docx")
    assert read(tmp_path / "a.docx") == [("a.docx", "At 10^5 cells\n\n12 | 7\n\nEnd.")]


def test_a_data_set_is_read_shard_by_shard(tmp_path):
    for number in range(3):
        tiny.write_jsonl(tmp_path / f"part-{number}.jsonl", [{"text": f"{number}.{row}"} for row in range(2)])
    source = Source(dataset=str(tmp_path))
    assert len(partition_source(source)) == 3
    found = list(read_source(source, Counter()))
    assert [each.text for each in found] == ["0.0", "0.1", "1.0", "1.1", "2.0", "2.1"]
    assert len({each.id for each in found}) == 6


def test_a_script_is_not_run_and_the_message_says_what_to_do(tmp_path):
    """`datasets` no longer loads script-based data sets, and its own error gives no way out."""
    (tmp_path / "scripted").mkdir()
    (tmp_path / "scripted/scripted.py").write_text("raise SystemExit")
    with pytest.raises(SublangError, match="made by a script, which is never run: set `dataset: json`"):
        partition_source(Source(dataset=str(tmp_path / "scripted")))
