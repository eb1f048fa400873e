"""The stages before training: the corpus, the tokenizer and the token store."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sublang import console
from sublang.artifacts import Stage
from sublang.domains.corpus import build_corpus, read_corpus
from sublang.domains.store import build_store
from sublang.domains.vocabulary import Vocabulary, load_tokenizer
from sublang.stages.plan import Plan
from sublang.tracking import Run


def corpus_stage(plan: Plan, parent: Run) -> None:
    def build(folder: Path) -> dict[str, Any]:
        stats = build_corpus(plan.recipe.corpus, folder)
        if stats["dropped"]:
            console.note(f"corpus: dropped {', '.join(f'{n:,} {reason}' for reason, n in stats['dropped'].items())}")
        return {name: stats[name] for name in ("read", "kept", "dropped", "heldout")}

    _ensure(plan.corpus, parent, build)


def tokenizer_stages(plan: Plan, parent: Run) -> None:
    def keep(folder: Path) -> dict[str, Any]:
        tokenizer = load_tokenizer(plan.base.folder)
        tokenizer.save_pretrained(folder)
        return {"size": len(tokenizer)}

    def tokenise(folder: Path) -> dict[str, Any]:
        vocabulary = Vocabulary.load(plan.tokenizer.folder)
        stored = build_store(read_corpus(plan.corpus.folder), plan.corpus.summary["kept"], vocabulary, folder)
        return {name: stored[name] for name in ("train", "heldout", "dropped")}

    _ensure(plan.tokenizer, parent, keep)
    _ensure(plan.tokens, parent, tokenise)


def _ensure(stage: Stage, parent: Run, build: Callable[[Path], dict[str, Any]]) -> None:
    with parent.child(stage.name, stage.key, {"stage": stage.name}, stage.settings) as run:
        if stage.finished:
            console.note(f"{stage.name}: reused")
        else:
            parent.wake()
            with stage.building() as (folder, summary):
                summary.update(build(folder))
        if not run.mirrored:
            run.log_numbers(stage.summary, stage.name)
