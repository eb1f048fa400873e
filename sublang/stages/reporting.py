"""The last stage: results.json and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sublang.artifacts import digest, read_json, read_log, write_json, write_text
from sublang.errors import SublangError
from sublang.eval.report import render_report
from sublang.eval.results import RESULTS_FORMAT, Contest, summarise
from sublang.stages.plan import Plan
from sublang.tracking import Run, safe_name, versions


def report_stage(plan: Plan, contests: Sequence[Contest], parent: Run) -> dict[str, Any]:
    recipe, out = plan.recipe, plan.out
    about = {
        "name": recipe.name,
        "description": recipe.description,
        "domain": recipe.domain,
        "base_model": recipe.model,
    }
    results: dict[str, Any] = summarise(contests) | {
        "run": about | {"versions": versions(), "fingerprints": plan.fingerprints},
        "corpus": plan.corpus.summary,
        "tokenizer": plan.tokenizer.summary,
        "pretrain": plan.pretrain.summary,
    }
    with parent.child("report", digest(results), {"stage": "report"}, {}) as run:
        path, report = out / "results.json", out / "report.html"
        if not (run.mirrored and report.exists() and path.exists() and read_json(path, RESULTS_FORMAT) == results):
            write_json(path, results)
            write_report(out)
        if not run.mirrored:
            for holder in (run, parent):
                holder.log_files(path, report)
            for row in results["results"]:
                parent.log_numbers({row["model"]: row["mean"]}, f"score/{safe_name(row['benchmark'])}")
            parent.log_numbers({each["benchmark"]: each["difference"] for each in results["comparisons"]}, "difference")
    return results


def write_report(out: Path) -> dict[str, Any]:
    """Write report.html from the files of a finished run, and return its results."""
    if not (out / "results.json").exists():
        raise SublangError(f"{out}: it has no results.json. Give the folder of a run that has finished.")
    results = read_json(out / "results.json", RESULTS_FORMAT)
    recipe = (out / "recipe.yaml").read_text(encoding="utf-8")
    write_text(out / "report.html", render_report(results, read_log(out / "pretrain" / "metrics.jsonl"), recipe))
    return results
