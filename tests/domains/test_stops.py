"""A corpus build that is killed leaves neither unredacted text in its folder nor a worker."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from sublang.config.recipe_files import load_recipe
from sublang.stages import prepare
from sublang.stages.keys import make_plan
from tests import tiny

BUILD = """
import sys
from pathlib import Path
from sublang.config.recipe import Corpus, Source
from sublang.domains.executors import Executor
from tests.domains.test_stops import wait_in

executor = Executor(Corpus(sources=[Source(path="-")], workers=2), Path(sys.argv[1]))
executor.run("wait", wait_in, dict.fromkeys([0, 1], sys.argv[1]))
"""


def wait_in(folder):
    (Path(folder) / f"worker-{os.getpid()}").touch()
    time.sleep(600)


class Killed(BaseException):
    pass


@pytest.fixture
def plan(tmp_path, bert):
    return make_plan(load_recipe(str(tiny.write_recipe(tmp_path, bert))), tmp_path / "run")


def test_a_corpus_has_no_work_folder_at_the_moment_that_it_is_renamed(plan, monkeypatch):
    rename, seen = Path.rename, []

    def watched(source, target):
        seen.append((Path(target).name, (source / "work").exists()))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", watched)
    prepare.corpus_stage(plan, None)
    assert ("corpus", False) in seen and plan.corpus.finished


def test_a_kill_while_the_work_is_removed_costs_no_second_build(plan, monkeypatch):
    remove = shutil.rmtree

    def interrupted(folder, **options):
        if Path(folder).name == "work" and (chunk := Path(folder, "0-0.raw")).exists():
            chunk.unlink()
            raise Killed
        remove(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", interrupted)
    with pytest.raises(Killed):
        prepare.corpus_stage(plan, None)
    monkeypatch.setattr(prepare, "make_corpus", None)
    prepare.corpus_stage(plan, None)
    assert plan.corpus.summary["kept"] and not list(plan.out.rglob("work"))


def test_work_that_the_first_release_left_in_a_finished_corpus_is_removed(plan):
    prepare.corpus_stage(plan, None)
    (plan.corpus.folder / "work").mkdir()
    (plan.corpus.folder / "work/0-0.raw").write_text("MRN: 00123456")
    prepare.corpus_stage(plan, None)
    assert not (plan.corpus.folder / "work").exists()


@pytest.mark.slow
def test_workers_end_when_their_parent_is_killed(tmp_path):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with subprocess.Popen([sys.executable, "-c", BUILD, tmp_path], cwd=tiny.ROOT, stderr=subprocess.DEVNULL) as build:
        while build.poll() is None and len(list(tmp_path.glob("worker-*"))) < 2:
            time.sleep(0.05)
        children = psutil.Process(build.pid).children(recursive=True)
        build.kill()
    for _ in range(600):
        if not (left := list(filter(is_alive, children))):
            break
        time.sleep(0.1)
    for each in left:
        each.kill()
    assert len(children) >= 2 and not left
