"""The programs of the study in experiments/adaptation, on which its published verdicts rest."""

import importlib
from dataclasses import replace

import numpy as np
import pytest

from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import Splits, read_splits
from sublang.eval.kind import find_kind
from sublang.eval.scoring.metrics import Scoring, official_score
from sublang.finetune.tasks.choice import Choice
from sublang.storage.models import find_model
from tests import tiny


@pytest.fixture
def program(monkeypatch):
    monkeypatch.syspath_prepend(tiny.ROOT / "experiments/adaptation")
    return importlib.import_module


def splits_of(kind):
    if kind == "choice":
        # A digit is right and a letter wrong. With one right word, random weights would often favour it and score 100.
        options = [("0123456789"[at % 10], *np.roll(list("abcdefghijk"), at)[:2]) for at in range(32)]
        asked = [
            Choice(str(at), "is it " * (at % 5 + 1), tuple(np.roll(own, at)), at % 3) for at, own in enumerate(options)
        ]
        return Splits(asked, asked, asked, Scoring("choice", "accuracy"))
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
    records, splits = program("records"), splits_of("choice")
    monkeypatch.setattr(records, "pick_precision", lambda *_: precision)
    records.write_records(tmp_path / "a.jsonl", [records.record("demo", "base", 0, splits, [0] * len(splits.test))])
    assert records.read_records(tmp_path / "a.jsonl")[0].precision == precision


def test_records_of_different_test_sets_are_not_paired(program, tmp_path):
    records, splits = program("records"), splits_of("ner")
    for system, own in {"base": splits, "trainer": replace(splits, test=splits.test[:-5])}.items():
        found = records.record("demo", system, 0, own, list(map(find_kind("ner").gold, own.test)))
        records.write_records(tmp_path / f"{system}.jsonl", [found])
    with pytest.raises(SystemExit, match="demo: trainer was scored on other test examples"):
        records.read_records(tmp_path / "base.jsonl", tmp_path / "trainer.jsonl")


def test_only_the_units_that_the_records_lack_are_run(program, monkeypatch, tmp_path):
    records, run = program("records"), program("run")

    def one(benchmark, system):
        return records.Record(benchmark, system, 0, "accuracy", [[[1, 2, 2]]])

    records.write_records(tmp_path / "kept.jsonl", [one("e_ner", "base"), one("bc5cdr", "trainer")])
    for part in run.PARTS:
        monkeypatch.setitem(run.PARTS, part, lambda unit, part=part: [one(unit.benchmark, part)])
    units = ["e_ner/sublang", "e_ner/trainer", "bc5cdr/trainer", "bc5cdr/control"]
    monkeypatch.setattr("sys.argv", ["run.py", str(tmp_path / "out"), *units, "--skip", str(tmp_path / "kept.jsonl")])
    run.main()
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == ["bc5cdr-control", "e_ner-trainer"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ner", "classify", "choice"])
def test_trainer_is_tested_at_the_rate_and_epoch_that_dev_chose(program, bert, kind):
    """With dev as the test set, the two scores agree only if each prediction is paired with its own example."""
    trainer, splits = program("trainer"), splits_of(kind)
    few = splits.train[:32]
    splits = replace(splits, train=few, dev=few, test=few[::-1])
    protocol = trainer.Protocol(rates=(1e-7, 1e-2), epochs=12, batch_size=8, patience=12)
    (fit,) = trainer.tuned_fits(splits, find_model(str(bert)), [0], protocol)
    assert fit.rate == 1e-2
    assert fit.dev > 60
    assert official_score(splits.scoring, splits.test, fit.predictions) == pytest.approx(fit.dev)


def test_the_verdicts_use_the_kept_system_and_leave_out_what_was_not_learnt(program):
    table, record, random = program("table"), program("records").Record, np.random.default_rng(0)

    def records(benchmark, system, accuracy, dev, kept=False):
        blocks = ([[[int(hits), 20, 20]] for hits in random.binomial(20, accuracy, 100)] for _ in range(3))
        return [record(benchmark, system, seed, "accuracy", own, dev, kept) for seed, own in enumerate(blocks)]

    found = []
    for name, dev in {"chemprot": 70, "openbookqa": 25}.items():
        found += [record(name, "floor", 0, "accuracy", [[[1, 2, 2]]], details={"chance": 30})]
        found += records(name, "trainer", 0.6, dev) + records(name, "base", 0.7, dev)
        found += records(name, "adapted", 0.7, dev) + records(name, "student", 0.8, dev, kept=True)
    *_, only, mean = rows = list(table.verdicts_table(table.Study(found)))
    assert (len(rows), only[0]) == (4, "`chemprot`")
    assert [cell.rpartition(", ")[2] for cell in mean[1:]] == ["cannot tell", "", "better"]
    assert float(mean[3].split()[0]) == pytest.approx(20, abs=2)
    unplanned = {name: float(gain.split()[0]) for name, _, gain in list(table.unplanned_table(table.Study(found)))[2:]}
    assert unplanned == pytest.approx({"base minus trainer": 10, "student minus base": 10}, abs=2)
