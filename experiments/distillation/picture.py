"""Draws the study's gains and their intervals."""

import argparse
from pathlib import Path

from forest import draw
from records import read_records
from table import KEPT, Study

PANELS = {
    "base": "The distilled encoder, against its base",
    "controls": "The same, against other domains' students",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--records", type=Path, default=KEPT)
    options = parser.parse_args()
    study = Study(read_records(options.records))
    draw({title: study.contrasts(baseline) for baseline, title in PANELS.items()}, options.picture)
