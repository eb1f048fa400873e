"""Draws the study's gains and their intervals, for the README."""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from records import read_records
from table import KEPT, Study

from sublang.eval.scoring.significance import Contrast, pool

PANELS = {
    "base": "The distilled encoder, against its base",
    "controls": "The same, against other domains' students",
}
MEAN = "mean"


def draw(study: Study) -> Figure:
    found = [study.contrasts(baseline) for baseline in PANELS]
    names = [*dict.fromkeys(name for own in found for name in own), MEAN]
    figure = Figure(figsize=(8.4, 1.1 + 0.3 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharex=True, sharey=True)
    for axes, title, contrasts in zip(panels, PANELS.values(), found, strict=True):
        for name, own in contrasts.items():
            _draw_gain(axes, names.index(name), [own], "#8793a3")
        _draw_gain(axes, names.index(MEAN), list(contrasts.values()), "#1f5fa8")
        axes.axvline(0, color="#b9c1cc", linewidth=1, zorder=0)
        axes.set_yticks(range(len(names)), names)
        axes.set(title=title, xlabel="points gained on test, with the 95% interval", ylim=(len(names) - 0.5, -0.8))
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.tick_params(left=False)
    return figure


def _draw_gain(axes: Axes, row: int, contrasts: list[Contrast], colour: str) -> None:
    gain = pool(contrasts)
    if gain.low is not None and gain.high is not None:
        axes.plot([gain.low, gain.high], [row, row], color=colour, linewidth=2)
    axes.plot(gain.difference, row, "o", color=colour, markersize=5)
    axes.annotate(f"{gain.difference:+.1f}", (gain.difference, row), (0, 4), textcoords="offset points", ha="center")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--records", type=Path, default=KEPT)
    options = parser.parse_args()
    with matplotlib.rc_context({"font.size": 9, "axes.titlesize": 10}):
        draw(Study(read_records(options.records))).savefig(options.picture, dpi=130)
