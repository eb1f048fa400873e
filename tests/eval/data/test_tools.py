"""Exports of Label Studio, doccano, Prodigy and spaCy give what the annotators meant."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sublang.errors import SublangError
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from tests.eval.data.exports import LABEL_WRITERS, LABELS, SPAN_WRITERS, entities_of, flat, prodigy, result, task

label_sets = st.lists(st.lists(st.sampled_from(LABELS), unique=True, max_size=3), max_size=4)
HEPARIN, TEXT = {"start": 5, "end": 12, "label": "DRUG"}, "Give heparin for clots."


def labelled(examples):
    return [(each.text, *each.labels) for each in examples]


@pytest.mark.parametrize("name", LABEL_WRITERS)
@settings(max_examples=10)
@given(label_sets)
def test_labels_come_back_from_every_tool(saved, name, sets):
    known = [(f'Note {at}, "quoted"', labels) for at, labels in enumerate([*sets, LABELS[:2]])]
    found = saved(name, [LABEL_WRITERS[name](at, *each) for at, each in enumerate(known)], "classify")
    assert [(each.text, set(each.labels)) for each in found] == [(text, set(labels)) for text, labels in known]


def test_label_studio_tasks_that_were_skipped_or_never_opened_are_left_out(saved):
    chosen, other = ([result("topic", choices=[each])] for each in "ab")
    tasks = [
        task(1, {"text": "one", "label": "imported"}, {"was_cancelled": True, "result": other}, chosen),
        task(2, {"text": "two"}) | {"predictions": [{"result": other}]},
        task(3, {"text": "three"}, {"was_cancelled": True, "result": []}),
        task(4, {"text": "four"}, chosen, {"ground_truth": True, "result": other}),
    ]
    assert labelled(saved("a.json", tasks, "classify")) == [("one", "a"), ("four", "b")]
    assert saved.notes == {"unlabelled_records_left_out": 2, "skipped_annotations_left_out": 2}
    rows = [flat(1, {"text": "one"}, label="a"), {"id": 2, "text": "two", "annotator": None, "annotation_id": None}]
    for name in ("a.json", "a.csv"):
        assert labelled(saved(name, rows, "classify")) == [("one", "a")]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.json", lambda text, votes: [task(text, {"text": text}, *([result("c", choices=[x])] for x in votes))]),
        ("a.csv", lambda text, votes: [flat(len(text), {"text": text}, label=x) for x in reversed(votes)]),
        ("a.jsonl", lambda text, votes: [prodigy(text, accept=[x]) for x in votes]),
    ],
)
def test_annotators_who_disagree_are_refused_or_settled_by_a_key(saved, name, write):
    rows = [*write("same", "aa"), *write("outvoted", "aab"), *write("tie", "ab")]
    with pytest.raises(SublangError, match=r"3 annotations that disagree.*disagreements: majority"):
        saved(name, rows, "classify")
    assert labelled(saved(name, rows, "classify", disagreements="last")) == [
        ("same", "a"),
        ("outvoted", "b"),
        ("tie", "b"),
    ]
    assert labelled(saved(name, rows, "classify", disagreements="majority")) == [("same", "a"), ("outvoted", "a")]
    assert saved.notes == {
        "repeated_annotations_merged": 1,
        "disagreements_settled": 1,
        "tied_disagreements_left_out": 1,
    }


def test_label_studios_controls_are_chosen_by_fields(saved):
    tasks = [
        task(1, {"text": "one"}, [result("Organ", choices=["skin"]), result("urgency", taxonomy=[["high", "now"]])])
    ]
    with pytest.raises(SublangError, match=r"annotations organ, urgency.*fields: \{label: organ\}"):
        saved("a.json", tasks, "classify")
    assert labelled(saved("a.json", tasks, "classify", fields={"label": "Organ"})) == [("one", "skin")]
    both = saved("a.json", tasks, "classify", fields={"label": ["Organ", "urgency"]})
    assert labelled(both) == [("one", "skin", "high/now")]
    with pytest.raises(SublangError, match=r"has labelled spans\. Try another kind"):
        saved("a.json", tasks, "ner")


def test_spans_are_answers_where_there_is_a_question(saved):
    data, span = {"text": TEXT, "question": "Which?"}, {"start": 5, "end": 12, "text": "heparin", "labels": ["Answer"]}
    for name, rows in {
        "a.json": [task(1, data, [result("answer", **span)]), task(2, data, [])],
        "a.csv": [flat(1, data, answer=[span]), flat(2, data)],
        "a.jsonl": [prodigy(TEXT, question="Which?", spans=[HEPARIN]), prodigy(TEXT, question="Who?")],
    }.items():
        found = [(each.context, [(own.text, own.start) for own in each.answers]) for each in saved(name, rows, "qa")]
        assert found == [(TEXT, [("heparin", 5)]), (TEXT, [])]


def test_prodigys_yes_or_no_questions_about_a_text_are_joined(saved):
    answers = [("one", "A", "accept"), ("three", "A", "Reject "), ("one", "B", "reject"), ("one", "C", "accept")]
    rows = [prodigy(text, answer, label=label) for text, label, answer in [*answers, ("junk", "A", "ignore")]]
    assert labelled(saved("a.jsonl", rows, "classify")) == [("one", "A", "C"), ("three",)]
    assert saved.notes == {"rejected_annotations_left_out": 2, "ignored_records_left_out": 1}
    assert labelled(saved("a.jsonl", rows[:3], "classify", multilabel=False)) == [("one", "A")]


def test_prodigys_passes_are_joined_and_its_rejected_spans_are_no_entities(saved):
    rows = [
        prodigy(TEXT, spans=[HEPARIN], _annotator_id="2026-01-05_09-00-00"),
        prodigy("Take walnuts.", "reject", spans=[HEPARIN]),
        prodigy("Garbled", "reject"),
        prodigy(TEXT, spans=[{"start": 17, "end": 22, "label": "SIGN"}], _annotator_id="2026-01-06_09-00-00"),
    ]
    assert entities_of(saved("a.jsonl", rows, "ner")) == [[("heparin", "DRUG"), ("clots", "SIGN")], []]
    assert saved.notes == {"rejected_annotations_left_out": 1, "rejected_records_left_out": 1}


def test_a_column_named_answer_may_be_the_label(saved):
    rows = [{"text": "one", "label": "x", "answer": "accept"}, {"text": "two", "label": "x", "answer": "reject"}]
    assert labelled(saved("a.csv", rows, "classify", fields={"label": "answer"})) == [
        ("one", "accept"),
        ("two", "reject"),
    ]


@pytest.mark.parametrize(("kind", "label"), [("classify", ["drug"]), ("ner", [[5, 12, "DRUG"]])])
def test_doccano_rows_that_no_one_has_reached_are_not_negatives(saved, kind, label):
    rows = [{"id": at, "text": TEXT, "label": label * (at < 12 and at != 3), "Comments": []} for at in range(30)]
    with pytest.raises(SublangError, match=r"a.jsonl:13: this row and the 17 after it have no label"):
        saved("a.jsonl", rows, kind)
    assert [len(saved("a.jsonl", rows, kind, empty_rows=choice)) for choice in ("skip", "keep")] == [12, 30]
    assert len(saved("a.jsonl", rows[:13], kind)) == 13


def test_doccano_texts_with_no_class_must_be_explained(saved):
    rows = [LABEL_WRITERS["doccano.csv"](at, f"t{at}", labels) for at, labels in enumerate([["C#"], [], ["Go"]])]
    with pytest.raises(SublangError, match="set multilabel: false"):
        saved("a.csv", rows, "classify")
    assert len(saved("a.csv", rows, "classify", multilabel=True)) == 3
    assert labelled(saved("a.csv", rows, "classify", multilabel=False)) == [("t0", "C#"), ("t2", "Go")]


def test_spacys_groups_of_spans_and_its_training_format(saved):
    rows = [{"text": TEXT, "spans": {"drugs": [HEPARIN], "signs": []}}, {"text": "Not annotated."}]
    with pytest.raises(SublangError, match=r"groups of spans drugs, signs.*fields: \{entities: drugs\}"):
        saved("a.jsonl", rows, "ner")
    assert entities_of(saved("a.jsonl", rows, "ner", fields={"entities": "drugs"})) == [[("heparin", "DRUG")]]
    tokens = [
        {"id": 0, "orth": "Give", "tag": "VB", "ner": "O"},
        {"id": 1, "orth": "heparin", "tag": "NN", "ner": "U-DRUG"},
    ]
    training = [{"id": 0, "paragraphs": [{"raw": TEXT, "sentences": [{"tokens": tokens}]}]}]
    assert entities_of(saved("a.json", training, "ner")) == [[("heparin", "DRUG")]]


def test_a_missing_list_of_entities_is_refused_where_no_tool_explains_it(saved):
    with pytest.raises(SublangError, match=r'a.jsonl:2: no field "entities".*an empty list'):
        saved("a.jsonl", [{"text": TEXT, "entities": [HEPARIN]}, {"text": "None."}], "ner")


@pytest.mark.parametrize(
    ("name", "kind", "write"),
    [
        ("a.csv", "classify", lambda n, text: flat(n, {"note": text}, topic=LABELS[n % 2])),
        ("a.csv", "classify", lambda n, text: {"text": text, LABELS[0]: n % 2, "acute_pain": 1 - n % 2}),
        ("a.json", "classify", lambda n, text: LABEL_WRITERS["label-studio.json"](n, text, [LABELS[n % 2]])),
        ("a.json", "ner", lambda n, text: SPAN_WRITERS["label-studio.json"](n, text, [(5, 12, "heparin", "DRUG")])),
        ("a.jsonl", "ner", lambda n, text: prodigy(text, spans=[HEPARIN])),
    ],
)
def test_init_writes_a_benchmark_for_an_export(saved, cli, tmp_path, name, kind, write):
    texts = [f"{TEXT} Day {n}." for n in range(20)]
    labels = saved.write(name, [write(*each) for each in enumerate(texts)])
    corpus = saved.write("corpus.jsonl", [{"text": each} for each in texts])
    cli("init", corpus, "--labels", labels, "--out", tmp_path / "a.yaml")
    splits = read_splits(load_benchmark(str(tmp_path / "a-labels.yaml")))
    classes = {label.replace("_", " ") for each in splits.train for label in each.classes}
    assert (splits.scoring.kind, classes) == (kind, {"DRUG"} if kind == "ner" else set(LABELS[:2]))
