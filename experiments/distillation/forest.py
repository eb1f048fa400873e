"""Draws gains and their intervals: a panel for each comparison, and a row for each task and for the mean."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sublang.eval.scoring.significance import Contrast, pool

MEAN = "mean"


@matplotlib.rc_context({"font.size": 9, "axes.titlesize": 10})
def draw(by_title: Mapping[str, Mapping[str, Contrast]], picture: Path) -> None:
    names = [*dict.fromkeys(name for contrasts in by_title.values() for name in contrasts), MEAN]
    figure = Figure(figsize=(8.4, 1.1 + 0.3 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(by_title), sharex=True, sharey=True)
    for axes, (title, contrasts) in zip(panels, by_title.items(), strict=True):
        for name, own in contrasts.items():
            _draw_gain(axes, names.index(name), [own], "#8793a3")
        _draw_gain(axes, names.index(MEAN), list(contrasts.values()), "#1f5fa8")
        axes.axvline(0, color="#b9c1cc", linewidth=1, zorder=0)
        axes.set_yticks(range(len(names)), names)
        axes.set(title=title, xlabel="points gained on test, with the 95% interval", ylim=(len(names) - 0.5, -0.8))
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.tick_params(left=False)
    figure.savefig(picture, dpi=130)


def _draw_gain(axes: Axes, row: int, contrasts: list[Contrast], colour: str) -> None:
    gain = pool(contrasts)
    if gain.low is not None and gain.high is not None:
        axes.plot([gain.low, gain.high], [row, row], color=colour, linewidth=2)
    axes.plot(gain.difference, row, "o", color=colour, markersize=5)
    axes.annotate(f"{gain.difference:+.1f}", (gain.difference, row), (0, 4), textcoords="offset points", ha="center")
