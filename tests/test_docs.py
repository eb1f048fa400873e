import runpy
from pathlib import Path

from sublang.stages import pretraining, scoring

DOCS = Path(__file__).parents[1] / "docs"


def test_the_page_of_keys_is_current():
    assert (DOCS / "keys.md").read_text() == runpy.run_path(str(DOCS / "keys.py"))["page"](), "run docs/keys.py"


def test_every_curve_is_documented():
    page = (DOCS / "tracking.md").read_text()
    assert not [name for name in (*pretraining.CURVES.values(), *scoring.CURVES.values()) if f"`{name}`" not in page]
