"""Prints tables and a run's results as plain text."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table

from sublang.eval.report import table as parts
from sublang.eval.report.advice import next_steps
from sublang.eval.report.answer import answers
from sublang.eval.scoring.records import RunResults


def print_results(results: RunResults, folder: Path, file: TextIO | None = None) -> None:
    """Print the tables, the sentences under them, and last the answer and the next steps for the run in `folder`."""
    for make in (
        parts.main_table,
        parts.overall_table,
        parts.interval_table,
        parts.encoder_table,
        parts.contrast_table,
    ):
        if (table := make(results)).rows:
            print_table(table.columns, table.rows, file)
    for say in (parts.headlines, parts.overall_lines, parts.blurb_lines, parts.choices, parts.warnings, parts.remarks):
        for line in say(results):
            print(line, file=file)
    for answer in answers(results, folder):
        print(f"\n{answer.sentence}", *answer.lines, sep="\n  ", file=file)
    for number, step in enumerate(next_steps(results, folder), 1):
        print(f"\n{number}. {step.title}. {step.reason}", *filter(None, [step.command]), sep="\n   ", file=file)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]], file: TextIO | None = None) -> None:
    table = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    width = None if (file or sys.stdout).isatty() else 200
    Console(file=file, markup=False, highlight=False, emoji=False, width=width, force_jupyter=False).print(table)
