"""The kind `regress`, from a table of numbers to an exported model."""

import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sublang.errors import SublangError
from sublang.eval.data.readers import read_examples
from sublang.eval.data.splits import Splits
from sublang.eval.scoring.floors import floor_scores
from sublang.eval.scoring.intervals import interval
from sublang.eval.scoring.metrics import Scoring, score, tally
from sublang.finetune.tasks.regress import Rated
from tests import tiny

PEARSON = Scoring("regress", "pearson")


def rated(values):
    return [Rated(str(number), "a", float(value)) for number, value in enumerate(values)]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-50, 50)), min_size=2), st.sampled_from([1e-6, 1, 1e9]))
def test_the_correlations_are_scipys_in_any_unit(pairs, unit):
    true, found = np.array(pairs).T
    varies = len(set(true)) > 1 < len(set(found))
    own = {"pearson": stats.pearsonr, "spearman": stats.spearmanr}
    expected = {name: 100 * formula(true, found)[0] if varies else 0 for name, formula in own.items()}
    assert score(PEARSON, rated((true + 1000) * unit), found * unit).overall == pytest.approx(expected, abs=1e-5)


def test_the_interval_is_about_fishers():
    true, noise = np.random.default_rng(0).normal(size=(2, 300))
    examples = rated(true)
    found = interval(PEARSON, [tally(PEARSON, examples, true + noise)], [each.id for each in examples])
    assert found == pytest.approx(100 * np.array(stats.pearsonr(true, true + noise).confidence_interval()), abs=1.5)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(("2,5", 2.5), ("0,125", 0.125), ("\N{MINUS SIGN}3", -3), (" 1e3 ", 1000), (".5", 0.5)),
        *(("1,250.5", 1250.5), ("1.250,5", 1250.5), ("1\N{NO-BREAK SPACE}250,5", 1250.5), ("1.250.000", 1_250_000)),
        *(
            ("1.250", 1.25),
            ("(1.5)", -1.5),
            ("1.5-", -1.5),
            ("\N{FULLWIDTH DIGIT THREE}", 3),
            ("1,25,0", "not a number"),
        ),
        *(("1,250", "decimals or thousands"), ("nan", "not a number"), ("1e999", "not a number"), ("5 mg", "no unit")),
    ],
)
def test_a_number_is_read_as_spreadsheets_write_it_or_refused(tmp_path, cell, expected):
    (path := tmp_path / "a.csv").write_text(f"text;score\nfirst;1\nsecond;{cell}\n")
    if isinstance(expected, str):
        with pytest.raises(SublangError, match=f"a.csv:3: .*{expected}"):
            read_examples(path, "regress")
    else:
        assert [each.value for each in read_examples(path, "regress")] == [1, expected]


def test_label_studios_ratings_are_read(tmp_path):
    def task(number):
        result = {"from_name": "stars", "to_name": "text", "type": "rating", "value": {"rating": number}}
        return {"id": number, "data": {"text": f"text {number}"}, "annotations": [{"result": [result]}]}

    (path := tmp_path / "export.json").write_text(json.dumps([task(2), task(5)]))
    assert [(each.text, each.value) for each in read_examples(path, "regress")] == [("text 2", 2), ("text 5", 5)]


def test_a_pairs_floor_knows_the_words_in_common():
    words = [f"w{number}" for number in range(400)]
    pairs = [
        Rated(str(at), " ".join(words[at : at + 4]), 4 - at // 8 % 4, " ".join(words[at + at // 8 % 4 :][:4]))
        for at in range(0, 392, 8)
    ]
    floors = floor_scores(Splits(pairs[:30], [], pairs[30:], PEARSON))
    assert floors["word overlap"] > 95 and floors["majority"] == 0 and floors["TF-IDF"] < 50


@pytest.mark.parametrize(("different", "kind"), [(90, "regress"), (22, "classify")])
def test_init_tells_measurements_from_codes(workdir, cli, different, kind):
    rows = [{"text": f"case {number}", "label": 401.5 + number % different} for number in range(110)]
    cli("init", tiny.DEMO / "corpus.jsonl", "--labels", tiny.write_jsonl(workdir / "a.jsonl", rows))
    assert f'kind: "{kind}"' in (workdir / "corpus-labels.yaml").read_text()


def test_init_takes_a_column_of_classes_before_one_of_numbers(workdir, cli):
    rows = [{"text": f"case {number}", "topic": "ab"[number % 2], "score": number / 7} for number in range(60)]
    cli("init", tiny.DEMO / "corpus.jsonl", "--labels", tiny.write_jsonl(workdir / "a.jsonl", rows))
    assert 'kind: "classify"' in (workdir / "corpus-labels.yaml").read_text()


@pytest.mark.slow
def test_from_init_to_export_it_gives_the_users_units(workdir, cli, bert):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(["pain", "fever", "dose"], 6)) for _ in range(150)]
    rows = [{"text": text, "value": 90_000 + 2_000 * text.count("pain")} for text in texts]
    tiny.write_jsonl(workdir / "costs.jsonl", rows)
    cli("init", tiny.DEMO / "corpus.jsonl", "--labels", "costs.jsonl", "--kind", "regress", "--model", bert)
    training = "--set=finetune={epochs: 12, patience: null, learning_rate: 3.0e-3, precision: fp32}"
    cli("finetune", bert, "--benchmark", "corpus-labels.yaml", "--out", "tuned", training)
    (row,) = json.loads((workdir / "tuned/results.json").read_text())["results"]
    assert row["metric"] == "pearson" and 80 < row["low"] <= row["mean"] <= row["high"] <= 100
    assert "correlation of predicted and gold numbers" in (workdir / "tuned/report.html").read_text()

    (workdir / "found.jsonl").write_text(cli("predict", "tuned/model", "costs.jsonl").out)
    found = [json.loads(line)["prediction"] for line in (workdir / "found.jsonl").read_text().splitlines()]
    assert np.abs(np.array(found) - [each["value"] for each in rows]).mean() < 1000
    scores = json.loads(cli("score", "costs.jsonl", "found.jsonl", "--kind", "regress").out)
    unseen = ["trained_on" not in line for line in (workdir / "found.jsonl").read_text().splitlines()]
    expected = stats.spearmanr(np.array(found)[unseen], np.array([each["value"] for each in rows])[unseen])[0]
    assert scores["spearman"] == pytest.approx(100 * expected) and 20 < scores["examples"] == sum(unseen) < 75

    cli("export", "tuned/model", "--out", "exported")
    about = json.loads((workdir / "exported/sublang.json").read_text())
    assert f"and add {about['mean']:.9g}" in (workdir / "exported/README.md").read_text()
    with torch.no_grad():
        (raw,) = transformers.pipeline("text-classification", str(workdir / "exported"))(texts[0])
    assert raw["score"] * about["deviation"] + about["mean"] == pytest.approx(found[0], abs=150)
