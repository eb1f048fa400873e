"""report.html: one page that needs no other file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from sublang.eval import diagnosis, table


def render_report(results: table.Results, log: Sequence[dict[str, Any]], settings_yaml: str) -> str:
    """`log` is the pretraining log, if there was pretraining."""
    from sublang.eval import plots

    return template("report.html.jinja").render(
        results=results, table=table, diagnosis=diagnosis, plots=plots, log=log, settings=settings_yaml
    )


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=".html" in name,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "score": lambda value: "n/a" if value is None else f"{value:.1f}",
        "count": lambda value: f"{value:,.0f}",
        "words": lambda name: name.replace("_", " "),
    }
    return environment.get_template(name)
