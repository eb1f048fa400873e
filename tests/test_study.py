"""The programs of the studies in experiments/, on which their published verdicts rest."""

import importlib
from dataclasses import replace

import numpy as np
import pytest

from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.eval.kind import find_kind
from sublang.eval.scoring.metrics import official_score
from tests import tiny


@pytest.fixture
def program(monkeypatch):
    monkeypatch.syspath_prepend(tiny.ROOT / "experiments/distillation")
    monkeypatch.syspath_prepend(tiny.ROOT)
    return importlib.import_module


def splits_of(kind):
    return read_splits(load_benchmark(str(tiny.DEMO / f"{kind}.yaml")))


@pytest.mark.parametrize("kind", ["ner", "classify"])
def test_a_record_keeps_the_official_score_in_a_few_blocks(program, monkeypatch, tmp_path, kind):
    records, splits = program("records"), splits_of(kind)
    monkeypatch.setattr(records, "BLOCKS", 5)
    own = find_kind(kind)
    found = [own.gold(each) if at % 3 else own.missing_prediction(each) for at, each in enumerate(splits.test)]
    records.write_records(tmp_path / "a.jsonl", [records.record("demo", "base", 0, splits, found)])
    records.write_records(
        tmp_path / "b.jsonl", [records.record("demo", "base", 0, splits, list(map(own.gold, splits.test)))]
    )
    (first,) = records.read_records(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert len(first.blocks) == 5
    assert first.score == pytest.approx(official_score(splits.scoring, splits.test, found))
    assert 0 < first.score < 100


@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_a_record_says_which_precision_the_machine_picks(program, monkeypatch, tmp_path, precision):
    records, splits = program("records"), splits_of("classify")
    monkeypatch.setattr(records, "pick_precision", lambda *_: precision)
    records.write_records(
        tmp_path / "a.jsonl",
        [records.record("demo", "base", 0, splits, list(map(find_kind("classify").gold, splits.test)))],
    )
    assert records.read_records(tmp_path / "a.jsonl")[0].precision == precision


def test_records_of_different_test_sets_are_not_paired(program, tmp_path):
    records, splits = program("records"), splits_of("ner")
    for system, own in {"base": splits, "teacher": replace(splits, test=splits.test[:-5])}.items():
        found = records.record("demo", system, 0, own, list(map(find_kind("ner").gold, own.test)))
        records.write_records(tmp_path / f"{system}.jsonl", [found])
    with pytest.raises(SystemExit, match="demo: teacher was scored on other test examples"):
        records.read_records(tmp_path / "base.jsonl", tmp_path / "teacher.jsonl")


def test_a_student_is_compared_with_the_base_the_other_domains_students_and_the_teacher(program):
    table = program("table")
    random = np.random.default_rng(0)
    accuracies = {
        "chemprot": {"base": 0.6, "medical": 0.7, "scientific": 0.7, "legal": 0.7, "teacher": 0.8},
        "scicite": {"base": 0.6, "medical": 0.7, "scientific": 0.7, "legal": 0.7, "teacher": 0.5},
    }
    records = [
        program("records").Record(
            benchmark, system, seed, "accuracy", [[[int(hits), 20, 20]] for hits in random.binomial(20, accuracy, 100)]
        )
        for benchmark, by_system in accuracies.items()
        for system, accuracy in by_system.items()
        for seed in range(3)
    ]
    study = table.Study(records)
    assert {record.system for record in study.of("scicite", "controls")} == {"medical", "legal"}
    *_, mean = table.verdicts_table(study)
    assert [cell.rpartition(", ")[2] for cell in mean[1:]] == ["better", "cannot tell"]
    assert float(mean[1].split()[0]) == pytest.approx(10, abs=2)
    assert study.gap_closed() == (pytest.approx(0.5, abs=0.1), ["chemprot"])


def test_sublang_is_compared_with_each_tasks_own_best_peer(program, tmp_path):
    table = program("experiments.alternatives.table")
    records = []
    for unit in table.all_units():
        task, system, seed = unit.split("/")
        best_peer = "floor" if task == "e_ner-200" else "roberta"
        hits = {"sublang": 16, "sublang-half": 13, best_peer: 14}.get(system, 10)
        blocks = [[[hits + (block + int(seed)) % 3, 20, 20]] for block in range(12)]
        records.append(table.Record(task, system, int(seed), "accuracy", blocks))
    *_, whole, half = table.Comparison(records).tables()
    assert "peer: +10.0" in whole and "better. On its worst task, +10.0" in whole
    assert "peer: -5.0" in half and "worse" in half
    table.Comparison(records).draw(tmp_path / "picture.png")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")

    records[0] = replace(records[0], precision="bf16")
    with pytest.raises(SystemExit, match="different precisions"):
        list(table.Comparison(records).tables())


def test_a_systems_time_is_held_against_its_own_limit(program):
    table = program("experiments.alternatives.table")
    records = []
    for unit in table.all_units():
        task, system, seed = unit.split("/")
        records.append(table.Record(task, system, int(seed), "accuracy", [], seconds=900 if seed == "0" else 450))
    *_, whole, half = table.Comparison(records).times()
    assert whole == "| `sublang` | 50% | 75% | 100% | 8 of 16 |"
    assert half == "| `sublang-half` | 100% | 150% | 200% | 8 of 16 |"


@pytest.mark.slow
def test_the_model_that_a_run_kept_is_timed_against_the_pipeline(program, monkeypatch, cli, workdir, bert):
    speed = program("experiments.alternatives.speed")
    monkeypatch.setattr(speed, "BERT", str(bert))
    monkeypatch.setattr(speed, "ROUNDS", 1)
    alternate = speed.alternate

    def at_known_rates(sides, rounds):
        rates = {"sublang": [30], "pipeline": [12]}
        return {name: replace(timed, rates=rates[name]) for name, timed in alternate(sides, rounds).items()}

    monkeypatch.setattr(speed, "alternate", at_known_rates)
    task = tiny.DEMO / "ner.yaml"
    recipe = tiny.write_recipe(workdir, bert, {"steps": 0}, benchmarks=[str(task)])
    cli("run", recipe, "--out", "out", "--set=finetune.seeds=1")
    row = speed.measure(task, workdir / "out")
    assert row["model"] == "base"
    assert row["texts_per_second"] == 30
    assert row["times_as_fast"] == 2.5


def test_the_manual_has_the_scores_of_the_kept_records(program):
    table = program("experiments.alternatives.table")
    _, _, *rows, _, _ = table.Comparison(table.read_records(table.KEPT)).tables()
    page = (tiny.ROOT / "docs/measurements/alternatives.md").read_text()
    assert len(rows) == len(table.TASKS)
    assert not [row for row in rows if row not in page]
