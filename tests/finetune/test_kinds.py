"""A task kind is one module and one entry in the table."""

import ast
import re
import sys
from pathlib import Path
from types import FunctionType

import pytest

import sublang
from sublang.config.kinds import KINDS
from sublang.errors import SublangError
from sublang.eval.data.readers import read_examples
from sublang.eval.data.splits import Splits
from sublang.eval.kind import Kind, find_kind
from sublang.eval.scoring.floors import floor_scores
from sublang.eval.scoring.metrics import Scoring, official_score, score
from sublang.finetune.saved import save_task_model
from sublang.finetune.tasks.task import Task
from sublang.storage.models import find_model
from tests import tiny
from tests.finetune.test_loop import run, splits_of
from tests.inference.models import retrieval_splits

ROOT = Path(__file__).parents[2]
FOLDERS = ("sublang", "domains", "pretrain", "finetune", "eval")
GUIDE = ROOT / "docs/extending/task-kind.md"


def test_only_the_table_and_a_kinds_own_module_name_it():
    """Shared code that tests a kind's name would have to be edited for each new kind."""
    found = []
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file()):
        if path.suffix == ".jinja":
            named = set(re.findall(r"""["'](\w+)["']""", path.read_text()))
        elif path.suffix == ".py" and path != ROOT / "sublang/config/kinds.py":
            named = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        else:
            continue
        own = {name for name, module in KINDS.items() if module.endswith(f".{path.parent.name}.{path.stem}")}
        found += [f"{path.relative_to(ROOT)}: {name}" for name in named & KINDS.keys() - own]
    assert found == []


@pytest.mark.parametrize("name", ["ner", "qa", "choice", "classify", "retrieve"])
def test_gold_scores_100_a_missing_prediction_0_and_some_floor_applies(name):
    kind, splits = find_kind(name), retrieval_splits() if name == "retrieve" else splits_of(name)
    assert official_score(splits.scoring, splits.test, list(map(kind.gold, splits.test))) == pytest.approx(100)
    assert official_score(splits.scoring, splits.test, list(map(kind.missing_prediction, splits.test))) == 0
    assert not any(list(kind.errors(splits.scoring, each, kind.gold(each))) for each in splits.test)
    assert floor_scores(splits)


def test_an_unknown_kind_is_refused_with_a_suggestion():
    with pytest.raises(SublangError, match='Did you mean "retrieve"'):
        find_kind("retreive")


def test_every_method_of_the_interface_has_the_docstring_that_the_guide_points_to():
    members = [member for base in (Kind, Task) for name, member in vars(base).items() if name[0] != "_"]
    methods = [member for member in members if isinstance(member, FunctionType | property | classmethod)]
    assert len(methods) > 40 and [method for method in methods if not method.__doc__] == []


@pytest.mark.slow
def test_the_guides_module_is_read_trained_scored_and_applied(bert, tmp_path, monkeypatch, cli):
    """It has real numbers for targets, and leaves to their defaults what every shipped kind overrides."""
    (tmp_path / "guides_kind.py").write_text(re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S)[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(KINDS, "from_the_guide", "guides_kind")
    (table := tmp_path / "a.csv").write_text("text,rating\n" + "pain,0.5\nfever,2.5\npain,0.5\n" * 16)
    examples = read_examples(table, "from_the_guide")
    splits = Splits(examples, examples[:2], examples[:2], Scoring("from_the_guide", "closeness"))
    assert floor_scores(splits) == {"majority": pytest.approx(100 * (1 + 1 / 3) / 2)}

    outcome = run(bert, splits, epochs=10, patience=None)
    assert outcome.predictions == pytest.approx([0.5, 2.5], abs=0.25)
    assert score(splits.scoring, splits.test, [0.5, None]).overall == {"closeness": 50}
    save_task_model(outcome.model, outcome.task, find_model(str(bert)), folder := tmp_path / "model")
    (found,) = sublang.Predictor(folder).predict("fever")
    assert found.record() == {"id": "0", "prediction": pytest.approx(outcome.predictions[1], abs=0.05)}
    last_row = cli("predict", folder, table, "--format", "csv").out.splitlines()[-1].split(",")
    assert float(last_row[4]) == pytest.approx(outcome.predictions[0], abs=0.05)


@pytest.mark.slow
def test_importing_the_kinds_imports_no_torch():
    program = """
import sys
from sublang.config.kinds import KINDS, import_kind
assert all(import_kind(name).task.head for name in KINDS)
assert not {"torch", "transformers", "sklearn", "seqeval", "scipy"} & set(sys.modules)
"""
    tiny.execute([sys.executable, "-c", program])
