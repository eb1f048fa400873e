import os
import shutil
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from sublang.cli import main
from sublang.finetune.training import timing
from sublang.jobs import machine
from sublang.storage.tracking import Tracker
from tests import tiny

# The tests compare exact numbers and start several ranks, so only `make test-gpu` takes a GPU.
if not os.environ.get("SUBLANG_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start with the files of slow tests, so that short files are left to keep both cores busy at the end."""
    items.sort(key=lambda item: not list(item.getparent(pytest.Module).iter_markers()))


@pytest.fixture(scope="session")
def model_of(tmp_path_factory):
    """A tiny masked LM's folder, by family."""
    return cache(lambda family: tiny.save_model(tmp_path_factory.mktemp(family), family))


@pytest.fixture(scope="session")
def bert(model_of):
    return model_of("bert")


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("SUBLANG_DATA")):
        pytest.skip("needs the real benchmarks and corpora: set SUBLANG_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An MLflow database with its schema, which takes seconds to create and none to copy."""
    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    Tracker(f"sqlite:///{path}", "Default").flush()
    return path


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in ("MLFLOW_TRACKING_URI", "LOCAL_RANK", "RANK", "WORLD_SIZE"):
        monkeypatch.setenv(name, "")  # so that whatever a test sets is undone too
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _tiny_catalogue(request, monkeypatch):
    """`init` chooses among tiny models, and times them only briefly."""

    def folder(family):
        return str(request.getfixturevalue("model_of")(family))

    monkeypatch.setattr(machine, "small_encoder", lambda: folder("bert"))
    monkeypatch.setattr(machine, "large_encoders", lambda *_: [folder("roberta"), folder("electra")])
    monkeypatch.setattr(machine, "try_out", partial(machine.try_out, seconds=0.01))
    monkeypatch.setattr(timing, "_SECONDS", 0)


@pytest.fixture
def workdir(tmp_path, empty_store, monkeypatch):
    shutil.copy(empty_store, tmp_path / "mlflow.db")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    """Run a command in this process. It must end with `status`."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run
