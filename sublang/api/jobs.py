"""The Python API's functions. Each converts its arguments and calls a job. Heavy imports wait until they are needed."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sublang.api.arguments import Place, Segment, Settings, overrides_of, path_of, several
from sublang.config.kinds import KindName
from sublang.errors import SublangError
from sublang.inference.records import Export

if TYPE_CHECKING:
    from sublang.eval.scoring.records import RunResults


@dataclass(frozen=True)
class Results:
    """A finished run. `scores` and `comparisons` are the rows of its results.json; a notebook shows its report."""

    folder: Path
    scores: list[dict[str, Any]] = field(repr=False)
    comparisons: list[dict[str, Any]] = field(repr=False)

    @classmethod
    def load(cls, folder: Place) -> "Results":
        """Read the results of a run folder."""
        from sublang.eval.scoring.records import RunResults

        return cls._of(Path(folder), RunResults.read(Path(folder)))

    @classmethod
    def _of(cls, folder: Path, results: "RunResults") -> "Results":
        stored = results.to_dict()
        return cls(folder, stored["results"], stored["comparisons"])

    @property
    def model(self) -> Path:
        """The adapted encoder after `run`, and the task model after `fine_tune`."""
        return self.folder / "model"

    @property
    def best(self) -> dict[str, Path]:
        """The task model that dev chose, by benchmark."""
        from sublang.eval.scoring.records import RunResults

        return {name: self.folder / each.folder for name, each in RunResults.read(self.folder).best.items()}

    @property
    def report(self) -> Path:
        """The HTML report."""
        return self.folder / "report.html"

    def _repr_html_(self) -> str:
        page = escape(self.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40rem; border: 0"></iframe>'


def init(
    folder: Place,
    *,
    out: Place | None = None,
    labels: Place | None = None,
    kind: KindName | None = None,
    model: Place | None = None,
    settings: Settings | None = None,
    domain: str | None = None,
    time: str = "1h",
) -> Path:
    """Write a recipe that gives the best model for your text, your labels and your time.

    Args:
        folder: The documents: a folder, a file or a glob.
        out: The recipe's path. By default the folder's name, with .yaml.
        labels: Labelled examples, for which a benchmark file is written beside the recipe.
        kind: Their task. By default, what they show.
        model: The base encoder. By default, the best that fits.
        settings: Keys of that benchmark file.
        domain: Whose encoders to race: medical, clinical, scientific or legal.
        time: How long the whole run may take on this machine, as in "30m".

    Returns:
        The recipe's path.
    """
    from sublang.api.process import call
    from sublang.jobs import init as job

    given = path_of(out), path_of(labels), kind, None if model is None else os.fspath(model)
    return call(job.init, os.fspath(folder), *given, overrides_of(settings), domain, time).recipe


def run(
    recipe: Place,
    *,
    out: Place | None = None,
    corpus: Place | Sequence[Place] = (),
    settings: Settings | None = None,
    ranks: int = 1,
) -> Results:
    """Build the corpus, pretrain, fine-tune and report. The same call again resumes.

    Args:
        recipe: A shipped name or a YAML file.
        out: The run folder. By default runs/NAME.
        corpus: Files, folders or globs that replace the recipe's sources.
        settings: Keys of the recipe to override.
        ranks: How many processes train, one for each GPU.
    """
    from sublang.api.process import call
    from sublang.config.recipe_files import load_recipe
    from sublang.jobs import run as job

    job.refuse_launcher()
    loaded = load_recipe(os.fspath(recipe), overrides_of(settings), several(corpus))
    folder = Path(out or Path("runs", loaded.name))
    results = call(job.run, loaded, folder.resolve(), ranks=_checked_ranks(ranks))
    assert results is not None  # only `until` stops before the results
    return _present(results, folder)


def evaluate(
    models: Place | Sequence[Place],
    benchmarks: Place | Sequence[Place],
    *,
    out: Place = "runs/evaluate",
    settings: Settings | None = None,
    ranks: int = 1,
) -> Results:
    """Fine-tune and score encoders with the same settings, and compare each with the first.

    Args:
        models: Folders or hub names. The first is the baseline.
        benchmarks: Shipped names, suites or benchmark files.
        out: The run folder.
        settings: A recipe's `seed`, `finetune`, `report` and `tracking` keys.
        ranks: How many processes train, one for each GPU.
    """
    from sublang.api.process import call
    from sublang.jobs import evaluate as job

    checked, folder = job.evaluate_settings(overrides_of(settings)), Path(out)
    names = several(models), several(benchmarks)
    return _present(call(job.evaluate, *names, checked, folder.resolve(), _checked_ranks(ranks)), folder)


def fine_tune(
    model: Place,
    benchmark: Place,
    *,
    out: Place,
    settings: Settings | None = None,
    unlabelled: Place | Sequence[Place] = (),
    teacher: Place | None = None,
) -> Results:
    """Fine-tune one seed, self-train it if there is `unlabelled` text, and keep the task model.

    Args:
        model: The encoder: a folder or a hub name.
        benchmark: A shipped name or a benchmark file.
        out: The run folder, whose model/ gets the task model.
        settings: As for `evaluate`.
        unlabelled: Files, folders or globs for a student to learn from.
        teacher: Another model that labels them. By default the encoder's own seeds do.
    """
    from sublang.api.process import call
    from sublang.jobs import evaluate as job

    taught = several(unlabelled), None if teacher is None else os.fspath(teacher)
    checked, folder = job.finetune_settings(overrides_of(settings), *taught), Path(out)
    return _present(call(job.finetune, os.fspath(model), os.fspath(benchmark), checked, folder.resolve()), folder)


def export(
    model: Place,
    format: Literal["huggingface", "sentence-transformers", "onnx", "mlflow"] = "huggingface",
    *,
    out: Place | None = None,
    int8: bool = False,
    name: str | None = None,
) -> Export:
    """Write the model for another runtime, and check it there.

    Args:
        model: A run folder, a model's folder or a hub name.
        format: The runtime.
        out: A new folder. `mlflow` needs none.
        int8: For `onnx`: round the weights to 8 bits.
        name: The model's name in its card and in the registry.
    """
    from sublang.inference import export as job

    return job.export(os.fspath(model), format, path_of(out), int8, name)


def review(run: Place, *, out: Place, test: bool = False) -> Path:
    """Write a model's errors in their text, and rank the labels that are probably wrong.

    Args:
        run: A run folder, or one of its task models.
        out: A page or a table, by its ending.
        test: Whether to show the test errors too.

    Returns:
        The file.
    """
    from sublang.api.process import call
    from sublang.jobs.rounds import review as job

    return call(job.review, os.fspath(run), Path(out), test)


def suggest(
    run: Place | None,
    documents: Place,
    *,
    out: Place,
    count: int = 100,
    format: Literal["label-studio", "doccano", "prodigy", "csv", "jsonl"] | None = None,
    segment: Segment | None = None,
    settings: Settings | None = None,
) -> Path:
    """Write the passages that are most worth labelling, with the model's labels filled in.

    Args:
        run: A run folder, or one of its task models. None for a first batch.
        documents: A file, a folder or a glob.
        out: A new file.
        count: How many passages.
        format: The annotation tool. By default, the ending of `out` decides.
        segment: How documents are cut. By default, as the training examples were.
        settings: A corpus source's keys that say how the documents are read.

    Returns:
        The file.
    """
    from sublang.api.process import call
    from sublang.jobs.rounds import suggest as job

    places = None if run is None else os.fspath(run), os.fspath(documents)
    return call(job.suggest, *places, count, Path(out), format, segment, overrides_of(settings))[0]


def compare(runs: Sequence[Place], *, out: Place | None = None) -> dict[str, Any]:
    """Score the kept models of several runs on the test examples that none of them has seen.

    Args:
        runs: Run folders. The first is the baseline.
        out: The page. By default compare.html in the last run.

    Returns:
        What `sublang compare --json` prints, with `rounds` and `comparisons`.
    """
    from sublang.api.process import call
    from sublang.jobs.rounds import compare as job

    return call(job.compare, several(runs), path_of(out))[0].to_dict()


def _present(results: "RunResults", folder: Path) -> Results:
    """Print the results on standard error, after the job's progress, and return them in their public form."""
    from sublang.eval.report.terminal import print_results

    print_results(results, folder.resolve(), sys.stderr)
    public = Results._of(folder, results)
    print(f"report: {public.report}", file=sys.stderr)
    return public


def _checked_ranks(ranks: int) -> int:
    if not isinstance(ranks, Integral) or ranks < 1:
        raise SublangError(f"ranks: got {ranks!r}. Give the number of processes to train in, 1 or more.")
    return int(ranks)
