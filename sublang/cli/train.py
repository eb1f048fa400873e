"""The commands that write a recipe, pretrain and fine-tune. Each parses its arguments, calls a job and prints."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from sublang.cli.options import (
    RUNS,
    Assignments,
    Globs,
    Out,
    Plan,
    Ranks,
    ReadingKeys,
    RecipeName,
    TaskKind,
    Until,
)
from sublang.cli.printing import print_results, print_tables


def init(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="Your documents: a folder, a file or a glob.")],
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Labelled examples, to compare on.")] = None,
    kind: Annotated[TaskKind | None, typer.Option(help="The task of those labels. By default, what they show.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The base. By default, the best that fits.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The recipe. By default FOLDER.yaml.")] = None,
    assignments: ReadingKeys = None,
    domain: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose encoders to race: medical, clinical, scientific or legal.")
    ] = None,
    time: Annotated[str, typer.Option(metavar="30m", help="How long the whole run may take on this machine.")] = "1h",
) -> None:
    """Write a commented recipe that gives the best model for your text, your labels and your time."""
    from sublang.config.typed_yaml import parse_overrides
    from sublang.jobs import init as job
    from sublang.runtime import console

    written = job.init(folder, out, labels, kind and kind.value, model, parse_overrides(assignments), domain, time)
    print(*written.files, sep="\n")
    console.note(f"next: sublang run {quote(str(written.recipe))}")


def run(
    recipe: RecipeName,
    out: Out = None,
    corpus: Globs = None,
    assignments: Assignments = None,
    until: Annotated[Until | None, typer.Option(help="Stop after this stage.")] = None,
    ranks: Ranks = 1,
    plan: Plan = False,
) -> None:
    """Build the corpus, pretrain, fine-tune and report. The same command again resumes."""
    from sublang.config.recipe_files import load_recipe
    from sublang.config.typed_yaml import parse_overrides
    from sublang.jobs import run as job
    from sublang.runtime import console

    job.refuse_launcher()
    loaded = load_recipe(recipe, parse_overrides(assignments), corpus or ())
    folder = out or RUNS / loaded.name
    if plan:
        from sublang.jobs.plan import forecast

        print_tables(forecast(loaded, folder.resolve(), until, ranks))
    elif results := job.run(loaded, folder.resolve(), until, ranks):
        console.note(f"report: {folder / 'report.html'}\nencoder: {folder / 'model'}")
        print_results(results, folder)
    else:
        console.note(f"stopped after {until}; the files are in {folder}")


def pretrain(recipe: RecipeName, out: Out = None, corpus: Globs = None, assignments: Assignments = None) -> None:
    """Run the stages up to pretraining, as one rank under `deepspeed` or `torchrun`."""
    from sublang.config.recipe_files import load_recipe
    from sublang.config.typed_yaml import parse_overrides
    from sublang.jobs import run as job

    loaded = load_recipe(recipe, parse_overrides(assignments), corpus or ())
    job.run_as_rank(loaded, (out or RUNS / loaded.name).resolve())


def sweep(
    recipe: RecipeName,
    out: Out = None,
    corpus: Globs = None,
    assignments: Assignments = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="KEY=[A,B]", help="An axis of a grid of variants.")] = None,
    ranks: Ranks = 1,
    plan: Plan = False,
) -> None:
    """Pretrain variants of a recipe on equal tokens or FLOPs, and compare their scores in one report."""
    from sublang.config.typed_yaml import parse_overrides
    from sublang.jobs import sweep as job
    from sublang.runtime import console

    loaded = job.load_sweep(recipe, parse_overrides(assignments), corpus or (), vary or ())
    folder = out or RUNS / f"{loaded.name}-sweep"
    if plan:
        from sublang.jobs.plan import forecast_sweep

        print_tables(forecast_sweep(loaded, folder.resolve(), ranks))
        return
    print_results(job.sweep(loaded, folder.resolve(), ranks), folder)
    console.note(f"report: {folder / 'report.html'}\ndashboard: sublang ui {folder}")


def evaluate(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Hub names or folders; the baseline first.")],
    benchmark: Annotated[list[str], typer.Option(metavar="NAME_OR_YAML...", help="Shipped names, suites or files.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = RUNS / "evaluate",
    assignments: Assignments = None,
    ranks: Ranks = 1,
    plan: Plan = False,
) -> None:
    """Fine-tune and score encoders with the same settings, and compare each with the first."""
    from sublang.config.typed_yaml import parse_overrides
    from sublang.jobs import evaluate as job
    from sublang.runtime import console

    settings = job.evaluate_settings(parse_overrides(assignments))
    request = job.evaluation_of(models, benchmark, settings, out.resolve())
    if plan:
        from sublang.jobs.plan import forecast_evaluation

        print_tables(forecast_evaluation(request, ranks))
        return
    print_results(job.score(request, ranks), out)
    console.note(f"report: {out / 'report.html'}\ndashboard: sublang ui {out}")


def finetune(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A hub name or a folder.")],
    benchmark: Annotated[str, typer.Option(metavar="NAME_OR_YAML", help="A shipped name or a file.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the model and its results.")],
    assignments: Assignments = None,
    unlabelled: Annotated[list[str] | None, typer.Option(metavar="PATH...", help="Documents to self-train on.")] = None,
    teacher: Annotated[str | None, typer.Option(metavar="MODEL", help="Labels them. By default MODEL itself.")] = None,
    plan: Plan = False,
) -> None:
    """Fine-tune one seed, self-train it if there is unlabelled text, and keep the task model."""
    from sublang.config.typed_yaml import parse_overrides
    from sublang.jobs import evaluate as job
    from sublang.runtime import console

    settings = job.finetune_settings(parse_overrides(assignments), unlabelled or (), teacher)
    request = job.finetuning_of(model, benchmark, settings, out.resolve())
    if plan:
        from sublang.jobs.plan import forecast_evaluation

        print_tables(forecast_evaluation(request, 1))
        return
    print_results(job.score(request), out)
    console.note(f"report: {out / 'report.html'}\nmodel: {out / 'model'}")
