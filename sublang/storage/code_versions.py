"""The version of each stage's code, which is part of the stage's key.

When a change makes a stage give another result for the same settings and inputs, add the next number to its entry, with
the reason as a user should read it: `2: "duplicates across shards are now found"`. The stage then runs again in every
run folder and prints that reason. Later stages run again if its output changed. Pretraining may have taken days, so
raise its version, or that of `tokens` or `initial`, only if the earlier models are wrong. They are then shelved in
superseded/.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from sublang.storage.artifacts import Stage

StageKind = Literal["corpus", "tokenizer", "tokens", "initial", "pretrain", "finetune", "passages", "labels", "floors"]

CODE_VERSIONS: dict[StageKind, dict[int, str]] = {
    "corpus": {
        2: "files that are not UTF-8 are decoded more accurately",
        3: "symbols, formulas, EDGAR filings, quotes in tables and joined files are read more accurately",
        4: "short and recurring test sentences are kept out",
        5: "Word's clause numbers, a PDF's signs and raised marks, and the XML of i2b2 are read",
    },
    "tokenizer": {},
    "tokens": {},
    "initial": {},
    "pretrain": {},
    "finetune": {
        2: "a fine-tune is identified by its examples and by the precision that it runs in",
        3: "a tagger also learns the later pieces of a word",
        4: "the test set is predicted in the precision in which the model is used",
        5: "a tagger starts from the shares of its tags, and a collapse is noticed sooner",
    },
    "passages": {2: "each item of a list is a sentence"},
    "labels": {},
    "floors": {},
}


def code_version(kind: StageKind) -> int:
    return max(CODE_VERSIONS[kind], default=1)


def versioned_stage(kind: StageKind, name: str, folder: Path, settings: Mapping[str, Any]) -> Stage:
    """Make a stage whose key holds the version of its code. Version 1 is written by leaving it out."""
    version = {"version": code_version(kind)} if CODE_VERSIONS[kind] else {}
    return Stage(name, folder, {**version, **settings}, CODE_VERSIONS[kind])


def raised_versions(*kinds: StageKind) -> list[str]:
    """List the versions above 1, of `kinds` or else of all stages after the corpus.

    They go into the keys of MLflow's parent runs, so that corrected scores are not mixed with the earlier ones. The
    corpus's own key is there already.
    """
    chosen = kinds or [kind for kind in CODE_VERSIONS if kind != "corpus"]
    return [f"{kind} {code_version(kind)}" for kind in chosen if CODE_VERSIONS[kind]]
