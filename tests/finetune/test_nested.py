"""The kind `nested`: reading, layering, learning and scoring entities that overlap."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sublang.domains.tokenizer.vocabulary import Vocabulary
from sublang.errors import SublangError
from sublang.eval.data.readers import read_examples
from sublang.eval.data.readers.reading import Reading
from sublang.eval.data.splits import Splits
from sublang.eval.scoring.floors import floor_scores
from sublang.eval.scoring.metrics import Scoring, official_score, score
from sublang.finetune.tasks.nested import KIND, MOST_LAYERS, LayeredTagging, Spanned
from tests import tiny
from tests.finetune.test_loop import run, splits_of

F1 = Scoring("nested", "f1")
WORDS = ("the", "IL2", "gene", "promoter", "of", "T", "cells")
SPANS = ((1, 2, "Protein"), (1, 3, "DNA"), (1, 3, "Gene"), (2, 4, "Site"), (5, 7, "Cell"))
TEXT = " ".join(WORDS)
OFFSETS = [(len(" ".join(WORDS[:start])) + 1, len(" ".join(WORDS[:stop])), kind) for start, stop, kind in SPANS]


@pytest.fixture(scope="module")
def vocabulary(bert):
    return Vocabulary.load(bert)


def brat(folder):
    (folder / "a.txt").write_text(TEXT)
    lines = (f"T{at}\t{kind} {start} {stop}\t{TEXT[start:stop]}\n" for at, (start, stop, kind) in enumerate(OFFSETS))
    (folder / "a.ann").write_text("".join(lines))
    return folder / "a.ann"


def label_studio(folder):
    values = ({"start": start, "end": stop, "labels": [kind]} for start, stop, kind in OFFSETS)
    results = [{"from_name": "label", "to_name": "text", "type": "labels", "value": each} for each in values]
    (folder / "a.json").write_text(
        json.dumps([{"id": 1, "data": {"text": TEXT}, "annotations": [{"result": results}]}])
    )
    return folder / "a.json"


def as_json(**record):
    return lambda folder: tiny.write_jsonl(folder / "a.jsonl", [record])


@pytest.mark.parametrize(
    "write",
    [
        *(brat, label_studio, as_json(text=TEXT, entities=OFFSETS), as_json(words=WORDS, spans=SPANS)),
        as_json(tokens=WORDS, entities=[{"start": start, "end": stop, "type": kind} for start, stop, kind in SPANS]),
    ],
)
def test_entities_that_nest_cross_or_coincide_are_all_read(tmp_path, write):
    (example,) = read_examples(write(tmp_path), "nested", notes=(notes := Counter()))
    assert (example.words, example.spans) == (WORDS, SPANS) and not notes


INNER, OUTER, EMPTY = "O B-Protein O O O B-Cell O", "O B-DNA I-DNA I-DNA O O O", "O O O O O O O"
BOTH = ((1, 2, "Protein"), (1, 4, "DNA"), (5, 6, "Cell"))


def read_columns(folder, *layers, header=(), **settings):
    rows = [header] * bool(header) + list(zip(WORDS, *map(str.split, layers), strict=True))
    (folder / "a.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return read_examples(folder / "a.tsv", "nested", Reading.model_validate(settings))[0].spans


@pytest.mark.parametrize(
    ("layers", "spans"),
    [
        ((INNER, OUTER, EMPTY, EMPTY), BOTH),
        (("O B-DNA I-DNA I-DNA O B-Cell O", "O B-Protein O O O O O"), BOTH),
        (("B-NP I-NP I-NP I-NP B-PP B-NP I-NP", INNER, OUTER), BOTH),
        (("B-NP I-NP I-NP I-NP B-PP B-NP I-NP", OUTER), ((1, 4, "DNA"),)),
        ((INNER, "O B-Protein O O O O O"), ((1, 2, "Protein"),)),
    ],
    ids=["inner first", "outer first", "after phrases", "phrases are no layer", "nor are gold tags before predicted"],
)
def test_each_column_of_overlapping_entities_is_read(tmp_path, layers, spans):
    assert read_columns(tmp_path, *layers) == spans


def test_the_columns_of_layers_can_be_listed_by_number_or_name(tmp_path):
    assert read_columns(tmp_path, OUTER, EMPTY, INNER, fields={"tags": [2, 4]}) == BOTH
    named = {"header": ("word", "outer", "inner"), "relabel": {"Cell": None}}
    assert read_columns(tmp_path, OUTER, INNER, fields={"tags": ["outer", "inner"]}, **named) == BOTH[:2]
    with pytest.raises(SublangError, match='no column "third" among word, outer, inner'):
        read_columns(tmp_path, OUTER, INNER, fields={"tags": ["outer", "third"]}, **named)
    with pytest.raises(SublangError, match=r'a\.tsv:2: tag "DNA" has no B-/I- prefix'):
        read_columns(tmp_path, INNER, "O DNA O O O O O", fields={"tags": [2, 3]})


@pytest.mark.parametrize("entity", [[2, 2, "DNA"], [5, 8, "DNA"], [-1, 2, "DNA"], ["1", 2, "DNA"], [1, 2], [1, 2, ""]])
def test_a_span_that_marks_no_words_is_refused_with_its_line(tmp_path, entity):
    with pytest.raises(SublangError, match=r"a\.jsonl:1: "):
        read_examples(as_json(words=WORDS, entities=[entity])(tmp_path), "nested")


def test_tags_say_what_they_lose_and_which_kind_keeps_it(tmp_path, cli):
    assert "set kind: nested" in cli("inspect", brat(tmp_path), "--kind", "ner").err
    assert "kind: nested" not in cli("inspect", brat(tmp_path), "--kind", "nested").err


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(1, 5), st.sampled_from("AB")), min_size=1, max_size=12))
def test_the_layers_tags_give_back_every_entity_or_count_it(vocabulary, drawn):
    example = KIND.sentence("0", ("the",) * 14, [(start, start + size, kind) for start, size, kind in drawn])
    task, counts = LayeredTagging([example], F1, vocabulary, 16), Counter()
    (item,) = task.encode([example], counts)
    found = KIND.spans_of(task.decode(example, [(item, 9 * task.softened(item.targets).reshape(14, -1))]))
    assert set(found) <= set(example.spans) and len(found) + counts["entities_above_the_top_layer"] == len(drawn)
    assert len(found) == len(drawn) or item.targets.shape[1] == MOST_LAYERS


def test_scores_count_inner_entities_and_the_floor_finds_them():
    example, outer = Spanned("0", WORDS, SPANS), [list(each) for each in SPANS[1:]]
    scores = score(F1, [example], [[*outer, [0, 1, "Cell"], [6, 7, "Cell"]]])
    assert scores.overall == pytest.approx({"f1": 800 / 11, "precision": 400 / 6, "recall": 80, "inner_recall": 0})
    assert (scores.f1_by_label["Cell"], scores.f1_by_label["Protein"]) == (50, 0)
    assert list(KIND.errors(F1, example, outer)) == [("Protein", "(nothing)")]
    assert official_score(F1, [example], [KIND.gold(example)]) == 100
    assert floor_scores(Splits([example], [], [example], F1)) == {"dictionary": pytest.approx(800 / 9)}


@pytest.mark.slow
def test_on_flat_data_it_is_the_tagger(bert):
    tagged = splits_of("ner")
    spanned = {name: [KIND.sentence(e.id, e.words, e.spans) for e in own] for name, own in tagged.by_name.items()}
    plain, layered = (run(bert, each, epochs=3) for each in (tagged, replace(tagged, scoring=F1, **spanned)))
    assert plain.log == layered.log and plain.log[-1]["dev_score"] > 0


@pytest.mark.slow
def test_from_init_to_export_inner_entities_are_found(workdir, cli, bert):
    random, rows = np.random.default_rng(0), []
    for number in range(100):
        before, after = (" ".join(random.choice(["the", "of", "and", "is"], random.integers(1, 5))) for _ in range(2))
        start, name = len(before) + 1, "pain dose" if number % 2 else "pain"
        entities = [[start, start + 4, "Sign"], [start, start + 9, "Dose"]][: len(name.split())]
        rows.append({"id": str(number), "text": f"{before} {name} {after}", "entities": entities})
    tiny.write_jsonl(workdir / "marks.jsonl", rows)
    assert "the kind is nested" in cli("init", tiny.DEMO / "corpus.jsonl", "--labels", "marks.jsonl").err
    training = "--set=finetune={epochs: 12, learning_rate: 3.0e-3, self_training: {passages: 20, teacher_seeds: 1}}"
    learning = ["--unlabelled", tiny.DEMO / "corpus.jsonl", training]
    cli("finetune", bert, "--benchmark", "corpus-labels.yaml", "--out", "tuned", *learning)
    results = json.loads((workdir / "tuned/results.json").read_text())["results"]
    assert len(results) == 2 and results[-1]["by_label"]["Sign"]["recall"] == 100

    cli("export", "tuned/model", "--out", "exported")
    (workdir / "found.jsonl").write_text(cli("predict", "exported", "marks.jsonl").out)
    second = json.loads((workdir / "found.jsonl").read_text().splitlines()[1])
    assert [(each["text"], each["label"]) for each in second["entities"]] == [("pain", "Sign"), ("pain dose", "Dose")]
    scores = json.loads(cli("score", "marks.jsonl", "found.jsonl", "--kind", "nested").out)
    assert scores["inner_recall"] == 100 and scores["f1"] > 95
