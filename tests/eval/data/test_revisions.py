"""Stages run again after an upgrade only if a benchmark's files now give other examples."""

import pytest

from sublang.eval.data import benchmark
from sublang.eval.data.splits import read_splits
from tests.eval.data.exports import flat, prodigy

QUOTED = {"start": 3, "end": 10, "label": "X", "text": "heparin"}


@pytest.mark.parametrize(
    ("name", "kind", "content", "revised"),
    [
        ("a.csv", "classify", "text,labels\na,\"['x', 'y']\"\n", False),
        ("a.csv", "classify", "text,labels\na,['x' 'y']\n", True),
        ("a.jsonl", "classify", [{"text": "a", "labels": [2, 0, 1]}], False),
        ("a.jsonl", "classify", [{"text": "a", "labels": [0, 0, 1]}], True),
        ("a.jsonl", "classify", [prodigy("a", label="x")], False),
        ("a.jsonl", "classify", [prodigy("a", "reject", label="x")], True),
        ("a.csv", "classify", [flat(1, {"text": "a"}, label="x")], False),
        ("a.csv", "classify", "id,text,label,Comments\n1,a,x,\n", False),
        ("a.csv", "classify", "id,text,label,Comments\n1,a,x#y,\n", True),
        ("a.tsv", "classify", 'text\tlabel\n"Stop"\tx\nsaid "no"\ty\n', True),
        ("a.csv", "classify", "Export\ntext,label\na,x\n", False),
        ("a.csv", "classify", "Export,May\ntext,label\na,x\nExport,May\ntext,label\nb,y\n", True),
        ("a.csv", "classify", "text,label\na,x\nlabel,text\ny,b\n", True),
        ("a.conll", "ner", "# a comment\nGive NN O\nheparin NN B-X\n", False),
        ("a.conll", "ner", "1 Give O\n2 heparin B-X\n", True),
        ("a.jsonl", "ner", [prodigy("é heparin", spans=[{"start": 2, "end": 9, "label": "X"}])], False),
        ("a.jsonl", "ner", [{"text": "🙂 heparin given", "entities": [QUOTED]}], False),  # it was repaired
        ("a.jsonl", "ner", [{"text": "🙂 heparin given", "entities": [[3, 10, "X"]]}], True),
        ("a.jsonl", "ner", [{"text": "给予肝素", "entities": [[2, 4, "X"]]}], True),
        ("a.jsonl", "qa", [{"question": "q", "context": "a b", "answers": [], "is_impossible": True}], False),
        ("a.jsonl", "qa", [{"question": "q", "context": "a b", "answers": ["b"], "is_impossible": True}], True),
    ],
)
def test_the_examples_are_in_a_benchmarks_identity_only_if_they_changed(saved, name, kind, content, revised):
    saved.write(name, content)
    path = saved.write(
        "a.yaml", f"name: a\nkind: {kind}\ntrain: {name}\ndev: {name}\ntest: {name}\nrepeated_text: score\n"
    )
    identity = (loaded := benchmark.load_benchmark(str(path))).identity()
    assert identity.keys() == {"kind", "metric", "data", *["examples"] * revised}
    if kind == "qa":
        assert read_splits(loaded).revision.get("examples") == identity.get("examples")
