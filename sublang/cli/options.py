"""Arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

RUNS = Path("runs")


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
    retrieve = "retrieve"
    benchmark = "benchmark"
    recipe = "recipe"


class TaskKind(StrEnum):
    ner = "ner"
    qa = "qa"
    choice = "choice"
    classify = "classify"
    retrieve = "retrieve"


RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A shipped name (see `sublang list`) or a YAML file.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run folder. By default runs/ and the recipe's name.")
]
Globs = Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Files to use in place of the recipe's sources.")]
Ranks = Annotated[int, typer.Option(min=1, help="Train in this many processes on this machine.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a recipe key.")]
ReadingKeys = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A key of a benchmark file, as in fields.text=sentence."),
]
Documents = Annotated[str, typer.Argument(metavar="FILE", help="A file, a folder or a glob, in any corpus format.")]
SourceKeys = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of a source, as in text_field=body.")
]
