"""Prints tables and a run's results as plain text."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table

from sublang.eval.report import table as parts
from sublang.eval.report.advice import next_steps
from sublang.eval.report.answer import answers, chosen_row
from sublang.eval.scoring.records import RunResults
from sublang.runtime import console


def print_results(results: RunResults, folder: Path, file: TextIO | None = None) -> None:
    """Print the table, a sentence for each benchmark and the next command. The report has the rest."""
    found = answers(results, folder)
    for caveat in parts.caveats(results):
        console.warn(caveat)
    for answer in found:
        for warning in parts.row_warnings(results, chosen_row(results, answer.benchmark)):
            console.warn(warning)
    for table in (parts.summary_table(results), parts.contrast_table(results)):
        if table.rows:
            print_table(table.columns, table.rows, file)
    sentences = [answer.sentence for answer in found] or parts.headlines(results)
    print(*sentences, *parts.blurb_lines(results), sep="\n", file=file)
    step = next((step for step in next_steps(results, folder) if step.command), None)
    kept = next((answer.folder for answer in found if answer.folder), None)
    if step:
        print(f"Next: {step.title}.\n  {step.command}", file=file)
    elif kept:
        print(f"Next: use it.\n  sublang predict {shlex.quote(str(kept))} FILE", file=file)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]], file: TextIO | None = None) -> None:
    table = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    width = None if (file or sys.stdout).isatty() else 200
    Console(file=file, markup=False, highlight=False, emoji=False, width=width, force_jupyter=False).print(table)
