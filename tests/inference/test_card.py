"""Whatever a user wrote or named stays text in the model card."""

import shutil

import lxml.html
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sublang.inference.export import markdown
from tests import tiny
from tests.inference.test_export import card_of
from tests.jobs.test_best import rows_of

MARKED = st.lists(st.sampled_from([*"`*_[]()<>|&~#!\\\n a", "<img src=x>", "&lt;", "[a](b)", "``"])).map("".join)


def rendered(source):
    return lxml.html.fromstring(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source))


def marked(place):
    return f"{place} ` <img src=x> [a](b) | *c*"


@given(MARKED, st.sampled_from([markdown.text, markdown.code]))
def test_escaped_text_reads_as_it_was_given(text, escape):
    cell, after = rendered(f"| a | b |\n| - | - |\n| {escape(text)} | end |").findall(".//td")
    assert cell.text_content().split() == text.split() and after.text == "end"
    assert {each.tag for each in cell.iterdescendants()} <= {"code"}


@pytest.mark.slow
def test_no_name_licence_or_citation_becomes_markup(cli, workdir, bert):
    rows = [row | {"label": marked(row["label"])} for row in rows_of(20, 0)]
    files = {name: tiny.write_jsonl(workdir / f"{name}.jsonl", rows).name for name in ("train", "dev", "test")}
    about = {key: marked(f"benchmark's {key}") for key in ("name", "licence", "citation", "caveat")}
    (workdir / "own.yaml").write_text(yaml.safe_dump({"kind": "classify", "repeated_text": "score", **about, **files}))
    source = {key: marked(f"source's {key}") for key in ("licence", "citation")}
    path = tiny.write_jsonl(workdir / "<img src=x>.jsonl", [{"text": each} for each in tiny.TEXTS])
    recipe = tiny.write_recipe(
        workdir,
        shutil.copytree(bert, workdir / "` <img src=x>"),
        {"steps": 1, "diagnostic_tokens": 0},
        corpus={"sources": [source | {"path": str(path)}], "workers": 1},
        domain=marked("domain"),
        benchmarks=["own.yaml"],
    )
    cli("run", recipe, "--out", "out", "--set=finetune={seeds: 1, epochs: 1, learning_rate: 0.001}")
    shown = ""
    for number, model in enumerate([workdir / "out/model", workdir / "out/best" / about["name"]]):
        cli("export", model, "--out", folder := workdir / str(number), "--name", marked("name"))
        page = rendered(card_of(folder)[1])
        assert "<" not in (folder / "README.md").read_text() and not page.xpath("//img | //a | //em")
        shown += page.text_content()
    assert all(each in shown for each in (*about.values(), *source.values(), *map(marked, ("name", "domain", "pain"))))
