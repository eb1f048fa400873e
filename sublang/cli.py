"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import io
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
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
    choice = "choice"
    classify = "classify"
    benchmark = "benchmark"
    recipe = "recipe"


class TaskKind(StrEnum):
    ner = "ner"
    qa = "qa"
    choice = "choice"
    classify = "classify"


RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A shipped name (see `sublang list`) or a YAML file.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder. By default runs/ and the recipe's name.")
]
Globs = Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Files to use in place of the recipe's sources.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")]
ReadingKeys = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A key of a benchmark file, as in fields.text=sentence."),
]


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
    plan: Annotated[bool, typer.Option("--plan", help="Only print the stages, tokens, memory and time.")] = False,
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
    if plan:
        from sublang.stages.forecast import forecast

        for columns, *rows in forecast(loaded, folder.resolve(), until, ranks):
            _print_table(columns, rows)
    elif results := pipeline.run(loaded, folder.resolve(), until, ranks):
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
def sweep(
    recipe: RecipeName,
    out: Out = None,
    corpus: Globs = None,
    assignments: Assignments = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=[A,B]", help="An axis of a grid of variants.")] = None,
    ranks: Annotated[int, typer.Option(min=1, help="Pretrain in this many processes on this machine.")] = 1,
) -> None:
    """Pretrain variants of a recipe on equal tokens or FLOPs, and compare their scores in one report."""
    from sublang import console
    from sublang import sweep as sweeps

    loaded = sweeps.load_sweep(recipe, assignments or (), corpus or (), vary or ())
    folder = out or RUNS / f"{loaded.name}-sweep"
    _print_results(sweeps.sweep(loaded, folder.resolve(), ranks))
    console.note(f"report: {folder / 'report.html'}\ndashboard: sublang ui {folder}")


@app.command()
def evaluate(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Hub names or folders; the baseline first.")],
    benchmark: Annotated[list[str], typer.Option(metavar="NAME_OR_YAML...", help="Shipped names, suites or files.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = RUNS / "evaluate",
    assignments: Assignments = None,
) -> None:
    """Fine-tune and score any encoders alike, and compare each with the first."""
    from sublang import console, evaluation
    from sublang.config import from_assignments
    from sublang.domains.recipe import Evaluation

    _print_results(
        evaluation.evaluate(models, benchmark, from_assignments(Evaluation, assignments or ()), out.resolve())
    )
    console.note(f"report: {out / 'report.html'}\ndashboard: sublang ui {out}")


@app.command()
def finetune(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A hub name or a folder.")],
    benchmark: Annotated[str, typer.Option(metavar="NAME_OR_YAML", help="A shipped name or a file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model and its results.")],
    assignments: Assignments = None,
) -> None:
    """Fine-tune one seed, and keep the task model."""
    from sublang import console, evaluation
    from sublang.config import from_assignments
    from sublang.domains.recipe import Evaluation

    settings = from_assignments(Evaluation, assignments or (), finetune={"seeds": 1})
    _print_results(evaluation.finetune(model, benchmark, settings, out.resolve()))
    console.note(f"report: {out / 'report.html'}\nmodel: {out / 'model'}")


@app.command()
def score(
    gold: Annotated[str, typer.Argument(metavar="GOLD", help="A task file, or a benchmark for its test set.")],
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS", help="In any format that GOLD may have.")],
    kind: Annotated[TaskKind | None, typer.Option(help="The task. A benchmark knows its own.")] = None,
    assignments: ReadingKeys = None,
) -> None:
    """Score any system's predictions, and print the metrics as JSON."""
    from sublang.eval.submissions import score_submission

    scores = score_submission(gold, predictions, kind and kind.value, assignments or ())
    print(json.dumps(scores, ensure_ascii=False, indent=2))


@app.command()
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model/ folder of `sublang finetune`.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, a folder or a glob, in any corpus format.")],
    assignments: ReadingKeys = None,
) -> None:
    """Find the entities in raw documents with an NER model, and print them as JSON Lines."""
    from sublang import console, prediction

    notes: Counter[str] = Counter()
    for record in prediction.predict(model, file, assignments or (), notes):
        print(json.dumps(record, ensure_ascii=False))
    console.note(f"{file}: {console.counted(+notes)}")


@app.command()
def fill(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A masked language model: a hub name or a folder.")],
    texts: Annotated[list[str], typer.Argument(metavar="TEXT...", help="With ___ for each word to fill in.")],
    joint: Annotated[bool, typer.Option("--joint/--independent", help="Whether blanks see each other's words.")] = True,
    pieces: Annotated[int, typer.Option(min=1, help="The most tokens that a word may have.")] = 1,
    top: Annotated[int, typer.Option(min=1, max=1000, help="How many fillings to give.")] = 5,
    beam: Annotated[int, typer.Option(min=1, max=1000, help="How many to keep while searching.")] = 16,
) -> None:
    """Fill the blanks in a text, and print the likeliest fillings as JSON Lines."""
    from sublang import prediction

    for record in prediction.fill(model, texts, joint, pieces, top, beam):
        print(json.dumps(record, ensure_ascii=False))


@app.command()
def perplexity(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A masked language model: a hub name or a folder.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, a folder or a glob, in any corpus format.")],
    window: Annotated[int, typer.Option(min=8, help="A longer document is scored in parts.")] = 128,
    assignments: ReadingKeys = None,
) -> None:
    """Score each document by pseudo-log-likelihood, and print JSON Lines."""
    from sublang import console, prediction

    notes: Counter[str] = Counter()
    for record in prediction.perplexity(model, file, assignments or (), window, notes):
        print(json.dumps(record, ensure_ascii=False), flush=True)
    console.note(f"{file}: {console.counted(+notes)}")


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, a folder or a glob.")],
    kind: Annotated[FileKind, typer.Option(help="What the file holds.")],
    records: Annotated[bool, typer.Option("--records", help="Print every record, as JSON Lines.")] = False,
    assignments: ReadingKeys = None,
) -> None:
    """Show what sublang reads from a file."""
    from sublang import console
    from sublang.stages.inspection import read_records, summarise_records

    notes: Counter[str] = Counter()
    found = read_records(file, kind.value, assignments or (), notes)
    if records:
        for record in found:
            print(json.dumps(record, ensure_ascii=False))
        if +notes and kind is not FileKind.corpus:
            console.warn(f"{file}: {console.counted(+notes)}.")
    else:
        print(json.dumps(summarise_records(found, kind.value) | notes, ensure_ascii=False, indent=2))


@app.command("list")
def list_shipped() -> None:
    """List the shipped recipes and benchmarks."""
    from sublang.domains import recipe
    from sublang.eval.benchmark import shipped_benchmarks

    recipes = [recipe.load_recipe(name) for name in sorted(path.stem for path in recipe.SHIPPED.glob("*.yaml"))]
    _print_table(("recipe", "model", "about"), [(each.name, each.model, each.description) for each in recipes])
    rows = [
        (each.name, each.domain, each.kind, each.official_metric, each.suite, "hub" if each.dataset else "files")
        for each in sorted(shipped_benchmarks(), key=lambda each: (each.domain, each.suite, each.name))
    ]
    _print_table(("benchmark", "domain", "kind", "metric", "suite", "source"), rows)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Write a finished run's report and tables again, and print its table."""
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
    from sublang.tracking.address import serve, tracking_uri

    serve(tracking_uri(folder.resolve().parent if (folder / "run.json").exists() else folder), port)


@app.command()
def doctor() -> None:
    """Say what this machine can do. It exits with 1 if something that sublang needs does not work."""
    from sublang.stages.doctor import examine

    findings = examine(RUNS)
    _print_table(("check", "state", "found"), [(each.what, each.state, each.found) for each in findings])
    raise typer.Exit(any(each.state == "failed" for each in findings))


def main(arguments: Sequence[str] | None = None) -> None:
    from sublang import console, stopping
    from sublang.shortages import shortage

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, whatever the locale
    given = without_rank_flag(sys.argv[1:] if arguments is None else arguments)
    stopping.begin()
    try:
        # A rank that waits for another runs no handler meanwhile, so the signal itself must end it.
        with nullcontext() if given[:1] == ["pretrain"] else stopping.listening():
            app(_one_flag_a_benchmark(given), prog_name="sublang")
    except stopping.Stopped as stopped:
        console.note(str(stopped))
        sys.exit(stopped.status)
    except Exception as error:
        if message := shortage(error):
            console.error(message)
        elif isinstance(error, OSError) and error.filename:
            console.error(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
        elif isinstance(error, SublangError):
            if not console.is_main_rank():
                time.sleep(_DEFERENCE_SECONDS)
            console.error(str(error))
        else:
            raise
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


def _one_flag_a_benchmark(arguments: Sequence[str]) -> list[str]:
    """`--benchmark a b` as `--benchmark a --benchmark b`, since an option of typer's takes a fixed number of values."""
    spelt: list[str] = []
    for argument in arguments:
        follows = spelt[:1] == ["evaluate"] and (
            spelt[-2:-1] == ["--benchmark"] or spelt[-1].startswith("--benchmark=")
        )
        spelt += ["--benchmark", argument] if follows and not argument.startswith("-") else [argument]
    return spelt


def _print_results(results: dict[str, Any]) -> None:
    from sublang.eval.table import headlines, main_table, remarks, warnings

    if (table := main_table(results)).rows:
        _print_table(table.columns, table.rows)
    print(*headlines(results), *warnings(results), *remarks(results), sep="\n")


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in columns), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(table)
