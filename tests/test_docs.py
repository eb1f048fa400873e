import re
import runpy
import tomllib
from pathlib import Path

from sublang.jobs import dashboard
from sublang.stages import pretraining

DOCS = Path(__file__).parents[1] / "docs"


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(DOCS / "generate.py"))["pages"]()
    assert {path.name for path in pages} == {"keys.md", "commands.md", "api.md"}
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is out of date. Run: python docs/generate.py"


def test_every_curve_is_documented():
    page = (DOCS / "reference/mlflow.md").read_text()
    assert not [name for name in (*pretraining.CURVES.values(), *dashboard.CURVES.values()) if f"`{name}`" not in page]


def test_every_link_leads_to_a_page_and_its_heading():
    """Checks the links as a git host resolves them, the README's too. `make docs` checks those of the built site."""
    broken = []
    for page in (DOCS.parent / "README.md", *DOCS.rglob("*.md")):
        for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / name if name else page
            if not target.exists() or (heading and heading not in anchors(target)):
                broken.append(f"{page.name}: {name}#{heading}")
    assert not broken


def test_the_architecture_page_shows_the_import_order_that_is_enforced():
    contracts = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = next(each["layers"] for each in contracts if each["type"] == "layers")
    assert " > ".join(layers) in " ".join((DOCS / "architecture.md").read_text().split())


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
