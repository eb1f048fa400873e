"""The commands that inspect files, runs and the machine: score, inspect, list, report, ui and doctor."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from sublang.cli.options import RUNS, FileKind, ReadingKeys, TaskKind
from sublang.cli.printing import print_results, print_table


def score(
    gold: Annotated[str, typer.Argument(metavar="GOLD", help="A task file, or a benchmark for its test set.")],
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS", help="In any format that GOLD may have.")],
    kind: Annotated[TaskKind | None, typer.Option(help="The task. A benchmark knows its own.")] = None,
    assignments: ReadingKeys = None,
) -> None:
    """Score any system's predictions, and print the metrics as JSON."""
    from sublang.eval.scoring.submissions import score_submission

    scores = score_submission(gold, predictions, kind and kind.value, assignments or ())
    print(json.dumps(scores, ensure_ascii=False, indent=2))


def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, a folder, a glob or a shipped name.")],
    kind: Annotated[FileKind | None, typer.Option(help="What it holds. A recipe or a benchmark is recognised.")] = None,
    records: Annotated[bool, typer.Option("--records", help="Print every record, as JSON Lines.")] = False,
    assignments: ReadingKeys = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Count lengths in this model's tokens.")] = None,
) -> None:
    """Show what sublang reads from a file, and check labelled data before you train on it."""
    from sublang.jobs import inspect as job
    from sublang.runtime import console

    held = kind.value if kind else job.kind_of(file)
    if not records:
        summary = job.inspect(file, held, assignments or (), model)
        print(json.dumps(summary.record(), ensure_ascii=False, indent=2))
        for warning in summary.warnings:
            console.warn(warning)
        return
    for record in job.read_records(file, held, assignments or (), notes := Counter[str]()):
        print(json.dumps(record, ensure_ascii=False))
    if +notes and held != "corpus":
        console.warn(f"{file}: {console.counted(+notes)}.")


def list_shipped() -> None:
    """List the shipped recipes and benchmarks, and the encoders that `init` chooses among."""
    from sublang.config.catalogue import listed_encoders
    from sublang.config.recipe_files import SHIPPED, load_recipe
    from sublang.eval.data.benchmark import shipped_benchmarks

    recipes = [load_recipe(name) for name in sorted(path.stem for path in SHIPPED.glob("*.yaml"))]
    print_table(
        ("recipe", "model", "about"), [(each.name, each.base.partition("@")[0], each.description) for each in recipes]
    )
    rows = [
        (each.name, each.domain, each.kind, each.official_metric, each.suite, "hub" if each.dataset else "files")
        for each in sorted(shipped_benchmarks(), key=lambda each: (each.domain, each.suite, each.name))
    ]
    print_table(("benchmark", "domain", "kind", "metric", "suite", "source"), rows)
    encoders = [
        (
            encoder.name,
            ", ".join(encoder.domains),
            f"{encoder.parameters / 1e6:.0f}M",
            str(encoder.max_length),
            "cased" if encoder.cased else "uncased",
            encoder.licence,
            (encoder.revision or "main")[:8],
            f"{encoder.score or 'see'}: {encoder.source}",
        )
        for encoder in listed_encoders()
    ]
    print_table(("encoder", "domain", "size", "length", "case", "licence", "revision", "published score"), encoders)


def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Write a finished run's report and tables again, and print its table."""
    from sublang.jobs.reporting import write_report

    print_results(write_report(folder), folder)


def ui(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run folder, or the one that holds mlflow.db.")
    ] = RUNS,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Start the MLflow dashboard, on loopback only."""
    from sublang.storage.tracking.address import serve, tracking_uri

    serve(tracking_uri(folder.resolve().parent if (folder / "run.json").exists() else folder), port)


def doctor() -> None:
    """Say what this machine can do. It exits with 1 if something that sublang needs does not work."""
    from sublang.jobs.doctor import examine

    findings = examine(RUNS)
    print_table(("check", "state", "found"), [(each.what, each.state, each.found) for each in findings])
    raise typer.Exit(any(each.state == "failed" for each in findings))
