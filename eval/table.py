"""The comparison of base and adapted, worded once for the terminal and the report."""

from collections import Counter
from statistics import stdev
from typing import Any

COLUMNS = ("benchmark", "metric", "base", "adapted", "difference", "95% interval", "verdict")


def comparison_rows(results: dict[str, Any]) -> list[tuple[str, ...]]:
    by_name = {(row["model"], row["benchmark"]): row for row in results["results"]}
    rows: list[tuple[str, ...]] = []
    for each in results["comparisons"]:
        name = each["benchmark"]
        before, after = by_name[each["baseline"], name], by_name[each["model"], name]
        interval = "n/a" if each["low"] is None else f"{each['low']:+.1f} to {each['high']:+.1f}"
        cells = _spread(before), _spread(after), f"{each['difference']:+.1f}", interval, each["verdict"]
        rows.append((name, before["metric"], *cells))
    return rows


def headline(results: dict[str, Any]) -> str:
    counts = Counter(each["verdict"] for each in results["comparisons"])
    if not counts:
        return "No benchmark was run, so nothing shows yet whether adaptation helped."
    if not (counts["better"] or counts["worse"]):
        return "These scores cannot tell whether adaptation helped."
    return (
        f"The adapted encoder is better on {counts['better']} of {counts.total()} benchmarks and worse on "
        f"{counts['worse']}; on {counts['cannot tell']}, the scores cannot tell."
    )


def remarks(results: dict[str, Any]) -> list[str]:
    """What a reader must know before trusting the table."""
    by_caveat: dict[str, list[str]] = {}
    for name, benchmark in results["benchmarks"].items():
        if benchmark["caveat"]:
            by_caveat.setdefault(benchmark["caveat"], []).append(name)
    lines = [f"{', '.join(names)}: {caveat}" for caveat, names in by_caveat.items()]
    if any(each["p"] is None for each in results["comparisons"]):
        lines.append("An interval takes two or more seeds (finetune.seeds) and two or more test documents.")
    return lines


def _spread(row: dict[str, Any]) -> str:
    return f"{row['mean']:.1f}" + (f" ± {stdev(row['scores']):.1f}" if len(row["scores"]) > 1 else "")
