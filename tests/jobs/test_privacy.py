"""What is made from private text stays private, and what is passed on names no folder of this machine."""

import sqlite3
import stat
import tempfile
from pathlib import Path

import pytest

from sublang.storage.artifacts import read_log
from sublang.storage.privacy import restrict, without_absolute_paths
from tests import tiny
from tests.jobs.tickets import write_recipe


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("folder", "file", "expected"),
    [(0o755, 0o644, 0o755), (0o755, 0o640, 0o750), (0o700, 0o644, 0o700), (0o755, 0o600, 0o700)],
)
def test_an_output_is_open_to_those_who_can_reach_and_read_its_source(folder, file, expected):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # pytest's own folders are private
        source, target = Path(name, "notes.txt"), Path(name, "out")
        source.touch()
        target.mkdir()
        for path, mode in ((source.parent, folder), (source, file), (target, 0o755)):
            path.chmod(mode)
        restrict(target, [source])
        assert mode_of(target) == expected


def test_paths_are_shortened_and_other_text_is_not(tmp_path, monkeypatch):
    (work := tmp_path / "a/b/c/my work").mkdir(parents=True)
    monkeypatch.chdir(work)
    said = f"--benchmark {work}/task.yaml --out runs/x, {work.parent}/notes, {tmp_path}/far"
    assert without_absolute_paths(said) == f"--benchmark task.yaml --out runs/x, ../notes, .../{tmp_path.name}/far"
    other = "LEGISLATION/ACT, 5 mg /kg/day, https://example.org/tmp/a </tmp/b>"
    assert without_absolute_paths(other) == other


@pytest.mark.slow
def test_a_run_on_private_text(cli, workdir, bert):
    texts = [f"{text} Write to flat{at}@example.org today." for at, text in enumerate(tiny.TEXTS)]
    notes = tiny.write_jsonl(workdir / "notes.jsonl", [{"text": text} for text in texts])
    notes.chmod(0o600)
    corpus = {"sources": [{"path": str(notes)}], "clean": {"redact": ["email"]}}
    student = {"self_training": {"unlabelled": [str(notes)], "epochs": 1, "gold_epochs": 1}}
    cli("run", write_recipe(workdir, bert, student, corpus=corpus), "--out", "out")
    passages = " ".join(row["text"] for row in read_log(workdir / "out/self_training/tickets/passages/passages.jsonl"))
    assert "[EMAIL]" in passages and "@" not in passages

    cli("predict", "out", notes, "--out", "found.csv")
    cli("search", "out", notes, "fever", "--index", "index")
    assert not any(mode_of(workdir / name) & 0o077 for name in ("out", "found.csv", "index"))

    cli("export", "out", "--out", "exported")
    passed_on = [workdir / "out/report.html", workdir / "exported/README.md", *workdir.glob("mlartifacts/**/*.*")]
    database = sqlite3.connect(workdir / "mlflow.db")
    tables = ("params", "tags", "datasets", "logged_model_tags", "logged_model_params", "latest_metrics")
    texts = [str(database.execute(f"select * from {table}").fetchall()) for table in tables]
    texts += [path.read_text() for path in passed_on if path.is_file()]
    assert {"report.html", "results.json", "settings.json"} <= {path.name for path in passed_on[2:]}
    assert not [text[:80] for text in texts if str(workdir) in text or str(bert) in text]
