"""The version of each stage's code, which is part of the stage's key.

When a change makes a stage give another result for the same settings and inputs, add the next number to its entry, with
the reason as a user should read it: `2: "duplicates across shards are now found"`. The stage then runs again in every
run folder and prints that reason. Later stages run again if its output changed. Pretraining may have taken days, so
raise its version, or that of `tokens` or `initial`, only if the earlier models are wrong. They are then shelved in
superseded/.

If a finished folder shows whether the change concerns it, add that test to `AFFECTS`, and other folders are kept. If
the change is not worth the pretraining of a run that is under way, add it to `DEFERRED`: that run keeps its folder.
"""

import gzip
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from sublang.storage.artifacts import Stage, digest

StageKind = Literal["corpus", "tokenizer", "tokens", "initial", "pretrain", "finetune", "passages", "labels", "floors"]

_FIRST = "as in the first release"
CODE_VERSIONS: dict[StageKind, dict[int, str]] = {
    "corpus": {
        1: _FIRST,
        2: "files that are not UTF-8 are decoded more accurately",
        3: "symbols, formulas, EDGAR filings, quotes in tables and joined files are read more accurately",
        4: "short and recurring test sentences are kept out",
    },
    "tokenizer": {1: _FIRST},
    "tokens": {1: _FIRST},
    "initial": {1: _FIRST},
    "pretrain": {1: _FIRST},
    "finetune": {1: _FIRST},
    "passages": {1: _FIRST},
    "labels": {1: _FIRST},
    "floors": {2: _FIRST},
}
_REREAD_FORMATS = ("files_docx", "files_pdf", "files_html", "files_table", "files_tar")


def _guessed_an_encoding(corpus: Stage) -> bool:
    return any(note.startswith("files_read_as") for note in corpus.summary.get("notes", ()))


def _may_be_misread(corpus: Stage) -> bool:
    notes, dropped = corpus.summary.get("notes", ()), corpus.summary.get("dropped", ())
    if "broken" in dropped or any(note in notes for note in _REREAD_FORMATS):
        return True
    return "files_text" in notes and any(map(_starts_with_a_filing, corpus.folder.glob("documents/*.jsonl.gz")))


def _starts_with_a_filing(shard: Path) -> bool:
    """EDGAR's submissions were read as plain text, with their tags."""
    with gzip.open(shard) as file:
        return bool(re.search(rb"<(?:SEC|IMS)-(?:DOCUMENT|HEADER)>|<DOCUMENT>\\n<TYPE>", file.read(1 << 14)))


def _was_decontaminated(corpus: Stage) -> bool:
    return corpus.settings.get("inputs", {}).get("benchmarks") not in (None, digest([]))


AFFECTS: dict[tuple[StageKind, int], Callable[[Stage], bool]] = {
    ("corpus", 2): _guessed_an_encoding,
    ("corpus", 3): _may_be_misread,
    ("corpus", 4): _was_decontaminated,
}
DEFERRED: set[tuple[StageKind, int]] = {("corpus", 3), ("corpus", 4)}


def versioned_stage(kind: StageKind, name: str, folder: Path, settings: Mapping[str, Any]) -> Stage:
    """Make a stage whose key holds the version of its code, or an earlier one if no change since affects its folder."""
    reasons = CODE_VERSIONS[kind]

    def at(version: int) -> Stage:
        # Version 1 is left out, as the first release left it.
        return Stage(name, folder, {"version": version, **settings} if version > 1 else settings, reasons)

    is_under_way = (folder.parent / "pretrain").is_dir() and not (folder.parent / "results.json").exists()
    for built in map(at, sorted(reasons)[:-1]):
        if built.finished and all(is_under_way and (kind, each) in DEFERRED for each in missed_versions(kind, built)):
            return built
    return at(max(reasons))


def missed_versions(kind: StageKind, stage: Stage) -> list[int]:
    """List the later versions of the code that may give another result than a finished stage holds."""
    later = (version for version in CODE_VERSIONS[kind] if version > stage.settings.get("version", 1))
    return [version for version in later if (kind, version) not in AFFECTS or AFFECTS[kind, version](stage)]


def raised_versions(*kinds: StageKind) -> list[str]:
    """List the versions that rose since the first release, of `kinds` or else of all stages after the corpus.

    They go into the keys of MLflow's parent runs, so that corrected scores are not mixed with the earlier ones. The
    corpus's own key is there already.
    """
    chosen = kinds or [kind for kind in CODE_VERSIONS if kind != "corpus"]
    return [f"{kind} {max(CODE_VERSIONS[kind])}" for kind in chosen if len(CODE_VERSIONS[kind]) > 1]
