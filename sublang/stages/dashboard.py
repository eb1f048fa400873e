"""What the stages show in MLflow beside their curves: data sets, models, and scores under keys that all runs share."""

from pathlib import Path
from statistics import fmean

from sublang.eval.data.benchmark import Benchmark
from sublang.eval.data.splits import Splits
from sublang.eval.report.answer import chosen_row
from sublang.eval.scoring.records import RunResults
from sublang.stages.keys import Plan
from sublang.storage.artifacts import digest
from sublang.storage.models import ModelFiles, find_model
from sublang.storage.privacy import without_absolute_paths
from sublang.storage.tracking import Run, safe_name
from sublang.storage.tracking.lineage import Dataset, Model

_CONTEXTS = {"train": "training", "dev": "validation", "test": "testing"}


def _shown(place: str | Path) -> str:
    return without_absolute_paths(str(place))


def corpus_dataset(plan: Plan) -> Dataset:
    summary, sources = plan.corpus.summary, ", ".join(each.title for each in plan.recipe.corpus.all_sources)
    name = _shown(f"corpus: {sources}")
    counts = {"num_rows": summary["kept"], "read": summary["read"], "heldout": summary["heldout"]}
    return Dataset(name[:200], summary["fingerprint"], "pretraining", _shown(plan.corpus.folder), counts)


def datasets_of(benchmark: Benchmark, splits: Splits) -> list[Dataset]:
    """Describe each split as it is used, after sampling."""
    return [
        Dataset(
            f"{benchmark.name}: {name}",
            digest([repr(each) for each in examples]),
            _CONTEXTS[name],
            benchmark.name
            if benchmark.is_public
            else _shown(benchmark.dataset or benchmark.places.get(name, benchmark.train)),
            {"num_rows": len(examples), "documents": len({each.document for each in examples})},
        )
        for name, examples in splits.by_name.items()
        if not (name == "test" and splits.on_dev)
    ]


def log_encoder(plan: Plan, model: ModelFiles, pretraining: Run) -> None:
    recipe, summary = plan.recipe, plan.pretrain.summary
    if not recipe.pretrain.steps:
        return
    params = {
        "base_model": _shown(recipe.model),
        "objective": recipe.pretrain.objective,
        "tokens": str(summary["tokens"]),
    }
    if plan.teacher:
        params["teacher"] = _shown(plan.teacher.name)
    # The losses are those of the last weights.
    copied = ["heldout_loss", "pretrain/heldout_loss_before"] * (model.folder == plan.pretrain.folder)
    pretraining.log_model(
        Model(f"{plan.name} encoder", "encoder", model.fingerprint, _shown(model.folder), params, copied)
    )


def log_fine_tune(run: Run, start: ModelFiles, datasets: list[Dataset], score: float | None) -> None:
    """`score` is the test set's, if that was scored."""
    run.log_datasets(datasets)
    run.log_start(start.fingerprint)
    if score is not None:
        run.log_metrics([("score", score, 0)])


def log_task_model(fine_tune: Run, benchmark: str, folder: Path, refit: bool) -> None:
    """With `refit`, the scores are those from before it."""
    fingerprint, params = find_model(str(folder)).fingerprint, {"fitted_again_on_all_labels": str(refit)}
    copied = ("score", "test/score", "dev/best")
    fine_tune.log_model(Model(f"{benchmark} task model", "task model", fingerprint, _shown(folder), params, copied))


def log_results(results: RunResults, parent: Run) -> None:
    """Log the scores to the parent run, and each model's to a run of its own, by which models can be compared."""
    key = "dev_score" if any(benchmark.dev_only for benchmark in results.benchmarks.values()) else "score"
    for row in results.results:
        parent.log_numbers({row.model: row.mean, "floor": row.floor}, f"{key}/{safe_name(row.benchmark)}")
    for each in results.comparisons:
        own = each.difference if len(results.models) == 2 else {each.model: each.difference}
        parent.log_numbers({each.benchmark: own}, "difference")
    if chosen := {name: chosen_row(results, name).mean for name in results.benchmarks}:
        _log_scores(parent, key, chosen)

    variants = {each.model: each for each in results.sweep.variants} if results.sweep else {}
    for model in results.models if len(results.models) > 1 else ():
        rows = [row for row in results.results if row.model == model]
        settings = {"model": model} | results.run.settings.get("sweep", {}).get("variants", {}).get(model, {})
        identity = digest([row.scores for row in rows])
        with parent.child(f"{model}, summary", identity, {"stage": "summary", "model": model}, settings) as run:
            _log_scores(run, key, {row.benchmark: row.mean for row in rows})
            for overall in (each for each in results.overall if each.model == model):
                run.log_numbers(overall.model_dump(include={"difference", "low", "high", "p"}), "overall")
                run.set_tags({"verdict": overall.verdict})
            if summary := variants.get(model) or (results.pretrain if model == "adapted" else None):
                run.log_numbers(summary.model_dump(include={"tokens", "seconds", "heldout_loss_after"}), "pretrain")


def _log_scores(run: Run, key: str, by_benchmark: dict[str, float]) -> None:
    run.log_metrics([(key, fmean(by_benchmark.values()), 0)])
    run.log_named(by_benchmark, f"{key}_by_benchmark")
