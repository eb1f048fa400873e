"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import sublang
from sublang.errors import SublangError

RUNS = Path("runs")
# When all ranks meet the same mistake, the launcher ends the others within this time, and only rank 0 has spoken.
_DEFERENCE_SECONDS = 20

app = typer.Typer(
    help="Adapt a text encoder to a domain, and find out whether it helped.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Until(StrEnum):
    corpus = "corpus"
    tokenizer = "tokenizer"
    pretrain = "pretrain"


class FileKind(StrEnum):
    corpus = "corpus"
    ner = "ner"
    qa = "qa"
    classify = "classify"
    recipe = "recipe"


RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A shipped name (see `sublang list`) or a YAML file.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder. By default runs/ and the recipe's name.")
]
Globs = Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Files to use in place of the recipe's sources.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")]


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    if version:
        print(sublang.__version__)
        raise typer.Exit


@app.command()
def run(
    recipe: RecipeName,
    out: Out = None,
    corpus: Globs = None,
    assignments: Assignments = None,
    until: Annotated[Until | None, typer.Option(help="Stop after this stage.")] = None,
    ranks: Annotated[int, typer.Option(min=1, help="Pretrain in this many processes on this machine.")] = 1,
) -> None:
    """Build the corpus, pretrain, fine-tune and report. The same command again resumes."""
    from sublang import console, pipeline
    from sublang.domains.recipe import load_recipe

    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ:
        raise SublangError(
            "`sublang run` is one process. Under a launcher, use: deepspeed --module sublang.pretrain RECIPE"
        )
    loaded = load_recipe(recipe, assignments or (), corpus or ())
    folder = out or RUNS / loaded.name
    if results := pipeline.run(loaded, folder.resolve(), until, ranks):
        _print_results(results)
        console.note(f"report: {folder / 'report.html'}\nmodel: {folder / 'model'}\ndashboard: sublang ui {folder}")
    else:
        console.note(f"stopped after {until}; the files are in {folder}")


@app.command(hidden=True)
def pretrain(recipe: RecipeName, out: Out = None, corpus: Globs = None, assignments: Assignments = None) -> None:
    """The stages up to pretraining, as one rank of `deepspeed --module sublang.pretrain`."""
    from sublang import pipeline
    from sublang.domains.recipe import load_recipe

    loaded = load_recipe(recipe, assignments or (), corpus or ())
    pipeline.run_as_rank(loaded, (out or RUNS / loaded.name).resolve())


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file; for a corpus also a folder or a glob.")],
    kind: Annotated[FileKind, typer.Option(help="What the file holds.")],
    records: Annotated[bool, typer.Option("--records", help="Print every record, as JSON Lines.")] = False,
) -> None:
    """Show what sublang reads from a file."""
    from sublang.stages.inspection import read_records, summarise_records

    notes: Counter[str] = Counter()
    found = read_records(file, kind.value, notes)
    if records:
        for record in found:
            print(json.dumps(record, ensure_ascii=False))
    else:
        print(json.dumps(summarise_records(found, kind.value) | notes, ensure_ascii=False, indent=2))


@app.command("list")
def list_shipped() -> None:
    """List the shipped recipes and benchmarks."""
    from sublang.domains import recipe
    from sublang.eval import benchmark

    recipes = [recipe.load_recipe(name) for name in sorted(path.stem for path in recipe.SHIPPED.glob("*.yaml"))]
    _print_table(("recipe", "model", "about"), [(each.name, each.model, each.description) for each in recipes])
    benchmarks = benchmark.load_benchmarks(sorted(path.stem for path in benchmark.SHIPPED.glob("*.yaml")))
    rows = [(each.name, each.domain, each.kind, each.official_metric) for each in benchmarks]
    _print_table(("benchmark", "domain", "kind", "metric"), rows)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Write a finished run's report.html again, and print its table."""
    from sublang.stages.reporting import write_report

    _print_results(write_report(folder))


@app.command()
def ui(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run folder, or the one that holds mlflow.db.")
    ] = RUNS,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Start the MLflow dashboard, on loopback only."""
    from sublang.tracking import serve, tracking_uri

    serve(tracking_uri(folder.resolve().parent if (folder / "run.json").exists() else folder), port)


def main(arguments: Sequence[str] | None = None) -> None:
    from sublang import console

    try:
        app(without_rank_flag(sys.argv[1:] if arguments is None else arguments), prog_name="sublang")
    except SublangError as error:
        if not console.is_main_rank():
            time.sleep(_DEFERENCE_SECONDS)
        console.error(str(error))
        sys.exit(2)


def without_rank_flag(arguments: Sequence[str]) -> list[str]:
    """Take out the rank flag that launchers add, in either spelling and any place, and put it in LOCAL_RANK."""
    kept, rest = [], iter(arguments)
    for argument in rest:
        if flag := re.fullmatch(r"--local[-_]rank(?:=(.*))?", argument):
            rank = flag[1] or next(rest, "")
            if rank.isdecimal():
                os.environ.setdefault("LOCAL_RANK", rank)
        else:
            kept.append(argument)
    return kept


def _print_results(results: dict[str, Any]) -> None:
    from sublang.eval.table import COLUMNS, comparison_rows, headline, remarks

    if rows := comparison_rows(results):
        _print_table(COLUMNS, rows)
    print(headline(results), *remarks(results), sep="\n")


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(table)
