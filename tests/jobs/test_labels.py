"""Labels are taken as their owner meant them, or the command stops and asks."""

import numpy as np
import pytest
import yaml

from tests import tiny


def init(cli, workdir, labels, *flags, status=0):
    rows = [f"{text},{label}" for text, label in zip(tiny.made_up_texts(len(labels), 8), labels, strict=True)]
    (workdir / "labels.csv").write_text("\n".join(["text,label", *rows]))
    return cli("init", tiny.DEMO / "corpus.jsonl", "--labels", "labels.csv", "--out", "own.yaml", *flags, status=status)


def kind_in(workdir):
    return yaml.safe_load((workdir / "own-labels.yaml").read_text())["kind"]


@pytest.mark.parametrize("codes", [[f"{400 + n}.9" for n in range(26)] * 3, ["038.9", *map(str, range(100, 160))]])
def test_numbers_that_may_be_codes_need_the_kind_and_it_is_obeyed(cli, workdir, codes):
    assert "--kind classify" in init(cli, workdir, codes, status=2).err
    init(cli, workdir, codes, "--kind", "classify", "--set=unseen_labels=score")
    assert kind_in(workdir) == "classify"


def test_measurements_are_a_regression(cli, workdir):
    init(cli, workdir, np.random.default_rng(0).normal(120, 15, 80).round(1))
    assert kind_in(workdir) == "regress"


def test_nothing_trains_on_cells_that_may_hold_several_labels(cli, workdir, bert):
    labels = ["a", "b", "a;b"] * 10
    rows = [{"text": text, "label": label} for text, label in zip(tiny.made_up_texts(30, 8), labels, strict=True)]
    tiny.write_jsonl(workdir / "rows.jsonl", rows)
    (workdir / "own.yaml").write_text("name: own\nkind: classify\ntrain: rows.jsonl\ntest_share: 0.2\n")
    assert 'set label_separator: ";"' in cli("finetune", bert, "--benchmark", "own.yaml", "--out", "out", status=2).err
