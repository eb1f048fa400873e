"""report.html: one page that needs no other file, and holds none of the user's text."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from sublang.eval.table import COLUMNS, comparison_rows, headline, remarks


def render_report(results: dict[str, Any], log: Sequence[dict[str, Any]], recipe_yaml: str) -> str:
    """`log` is the pretraining log."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(
        results=results,
        headline=headline(results),
        columns=COLUMNS,
        rows=comparison_rows(results),
        remarks=remarks(results),
        curves=_loss_curves(log),
        recipe=recipe_yaml,
    )


def _loss_curves(log: Sequence[dict[str, Any]]) -> str:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    for name, style in (
        ("loss", {"label": "training", "color": "#a9b4c2", "linewidth": 1.2}),
        ("heldout_loss", {"label": "held out", "color": "#1f5fa8", "marker": "o"}),
    ):
        rows = [row for row in log if name in row]
        axes.plot([row["tokens"] for row in rows], [row[name] for row in rows], **style)
    axes.set(xlabel="tokens", ylabel="MLM loss")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    picture = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "sublang"}):
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return picture.getvalue()[picture.getvalue().index("<svg") :]
