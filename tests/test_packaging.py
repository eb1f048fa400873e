import shutil
import sys
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

from tests import tiny

ROOT = Path(__file__).parents[1]
FOLDERS = ("domains", "pretrain", "finetune", "eval")


def test_the_wheel_holds_every_file_under_sublang_and_nothing_else(tmp_path):
    source = tmp_path / "source"
    for name in ("sublang", *FOLDERS):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {
        str(("" if name == "sublang" else "sublang") / path.relative_to(source))
        for name in ("sublang", *FOLDERS)
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    tiny.execute([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source])
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_help_and_corpus_work_load_no_heavy_library():
    program = """
import sys, sublang.cli
assert not {"torch", "transformers", "mlflow", "numpy", "pydantic"} & set(sys.modules)
import sublang.pipeline
assert not {"torch", "transformers", "mlflow", "seqeval", "sklearn"} & set(sys.modules)
"""
    tiny.execute([sys.executable, "-c", program])


def test_without_seqeval_a_corpus_is_still_prepared(workdir, bert):
    """Pitfall 54."""
    program = "import sys; sys.modules['seqeval'] = None; from sublang.cli import main; main(sys.argv[1:])"
    recipe = tiny.write_recipe(workdir, bert, benchmarks=[str(tiny.DEMO / "ner.yaml")])
    assert (
        "corpus: kept"
        in tiny.execute([sys.executable, "-c", program, "run", recipe, "--until", "corpus", "--out", "run"]).stderr
    )


def test_the_libraries_that_sublang_reaches_into_are_pinned_to_the_tested_release():
    """Pitfall 52: the oldest and the newest supported release are this one."""
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for name in ("torch", "transformers", "tokenizers", "deepspeed", "datatrove"):
        assert f"{name}=={version(name).partition('+')[0]}" in required
