"""Combines files, `extends` and flags into one recipe, and that into its phases and variants."""

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, cast

from sublang.config.recipe import Recipe, Sweep, Tokenizer
from sublang.config.typed_yaml import Draft, Key, Overrides, dotted, locate_yaml, parse_overrides, read_yaml
from sublang.errors import SublangError, suggest

SHIPPED = Path(__file__).parents[1] / "domains" / "recipes"


def load_recipe(
    name: str, assignments: Overrides = (), corpus: Sequence[str] = (), variants: dict[str, Any] | None = None
) -> Recipe:
    """Read a shipped recipe or a file, then apply `corpus`, `variants` and the overrides. Paths come out absolute."""
    path = locate_yaml(name, SHIPPED, "recipe")
    draft = _read_with_parents(path, ())
    draft.values.setdefault("name", path.stem)
    if corpus:
        draft.assign(("corpus", "sources"), [{"path": pattern} for pattern in corpus], "--corpus")
    for variant, changes in (variants or {}).items():
        draft.assign(("sweep", "variants", variant), changes, "--vary")
    overrides = parse_overrides(assignments)
    outside_files = {"--corpus", "--vary", *(each.origin for each in overrides)}
    _anchor_paths(draft.with_assignments(overrides), Path.cwd(), only=lambda key: draft.origin(key) in outside_files)
    recipe = draft.check(Recipe)
    for check in (phases_of, variants_of):
        check(recipe, draft)
    for varied in variants_of(recipe).values():
        phases_of(varied)
    return recipe


def phases_of(recipe: Recipe, source: Draft | None = None) -> list[Recipe]:
    """One recipe for each phase: each entry of `then` changes the one before. `source` names places in errors."""
    phases = [recipe.model_copy(update={"then": []})]
    for number, changes in enumerate(recipe.then):
        phase = _changed(phases[-1], changes, ("then", number), ("corpus", "pretrain", "model"), source)
        if "model" in changes:
            place = _place(("then", number), ("model",), source)
            phase = _as_student(phase, phases[-1], place)
        phases.append(phase)
    return phases


def _as_student(phase: Recipe, previous: Recipe, place: str) -> Recipe:
    """Until the previous phase has run, the model that it starts from stands in as the teacher."""
    if phase.pretrain.objective != "distil" or phase.pretrain.teacher != previous.pretrain.teacher:
        raise SublangError(
            f"{place}: a phase with a model of its own learns from the phase before it. "
            "Set its pretrain.objective to distil, and give it no teacher."
        )
    start = {
        "from_scratch": None,
        "tokenizer": Tokenizer.model_validate({}),
        "pretrain": phase.pretrain.model_copy(update={"teacher": previous.base}),
    }
    return phase.model_copy(update=start)


def variants_of(recipe: Recipe, source: Draft | None = None) -> dict[str, Recipe]:
    plain = recipe.model_copy(update={"sweep": Sweep.model_validate({})})
    keys = ("model", "from_scratch", "seed", "corpus", "tokenizer", "pretrain", "then")
    return {
        name: _changed(plain, changes, ("sweep", "variants", name), keys, source)
        for name, changes in recipe.sweep.variants.items()
    }


def _place(at: Key, key: Key, source: Draft | None) -> str:
    return f"{source.origin((*at, *key))}: {dotted(at)}" if source else dotted(at)


def _changed(recipe: Recipe, changes: dict[str, Any], at: Key, allowed: Sequence[str], source: Draft | None) -> Recipe:
    if other := next((name for name in changes if name not in allowed), None):
        raise SublangError(f"{_place(at, (other,), source)}: {other} cannot be changed here. {suggest(other, allowed)}")
    inner = [key[len(at) :] for key in (source.origins if source else ()) if key[: len(at)] == at]
    draft = Draft(recipe.model_dump())
    draft.update(Draft(deepcopy(changes), {key: _place(at, key, source) for key in ((), *inner)}))
    changed = draft.check(Recipe)
    if any(names != recipe.races.get(key) for key, names in changed.races.items()):
        raise SublangError(f"{_place(at, (), source)}: a list of models cannot be raced here. Give one.")
    if not changed.pretrain.steps:
        raise SublangError(f"{_place(at, ('pretrain', 'steps'), source)}: pretrain.steps is 0. Raise it.")
    return changed


def _read_with_parents(path: Path, children: tuple[Path, ...]) -> Draft:
    draft = read_yaml(path)
    _anchor_paths(draft, path.parent, only=lambda key: True)
    if (parent := draft.values.pop("extends", None)) is None:
        return draft
    place = f"{draft.origin(('extends',))}: extends"
    try:
        parent_path = locate_yaml(str(parent), SHIPPED, "recipe", path.parent)
    except SublangError as error:
        raise SublangError(f"{place}: {error}") from None
    if parent_path.resolve() in (*children, path.resolve()):
        raise SublangError(f"{place}: {parent} leads back to this file. Remove one `extends`.")
    merged = _read_with_parents(parent_path, (*children, path.resolve()))
    for own in ("name", "description"):
        merged.values.pop(own, None)
    merged.update(draft)
    return merged


def _anchor_paths(draft: Draft, folder: Path, only: Callable[[Key], bool]) -> None:
    """Make paths absolute before merging, while it is still known which folder they are relative to."""

    def at(key: Key) -> Any:
        try:
            return reduce(getitem, key, cast(Any, draft.values))
        except (LookupError, TypeError):  # absent, or of a shape that the schema will refuse
            return None

    def anchor(key: Key, is_path: Callable[[str], bool]) -> None:
        if isinstance(value := at(key), str) and value and only(key) and is_path(value):
            at(key[:-1])[key[-1]] = os.path.normpath(folder / Path(value).expanduser())

    def is_yaml(value: str) -> bool:  # and not a shipped name
        return value.lower().endswith((".yaml", ".yml"))

    def is_folder(value: str) -> bool:  # and not a hub name
        return value.startswith((".", "~")) or os.path.isdir(folder / value)  # noqa: PTH112 - takes any name

    def items(*key: str | int) -> list[Key]:
        held = at(key)
        return [
            (*key, each)
            for each in (held if isinstance(held, dict) else range(len(held) if isinstance(held, list) else 0))
        ]

    def anchor_models(*key: str | int) -> None:
        for place in (key, *items(*key)):
            anchor(place, is_folder)

    recipes: list[Key] = [(), *items("sweep", "variants")]
    for root in (*recipes, *(phase for each in recipes for phase in items(*each, "then"))):
        for model in (("model",), ("pretrain", "generator"), ("pretrain", "teacher")):
            anchor_models(*root, *model)
        for name in ("deepspeed_config", "terms"):
            anchor((*root, "pretrain", name), lambda value: True)
        corpus = (*root, "corpus")
        for source in (*items(*corpus, "sources"), (*corpus, "general", "source"), (*corpus, "select", "like")):
            anchor((*source, "path"), lambda value: True)
            anchor((*source, "dataset"), is_folder)
            anchor((*source, "benchmark"), is_yaml)
        for benchmark in items(*corpus, "decontaminate", "benchmarks"):
            anchor(benchmark, is_yaml)
    for finetune in (("finetune",), *items("finetune", "by_benchmark")):
        anchor_models(*finetune, "self_training", "teacher")
        for path in items(*finetune, "self_training", "unlabelled"):
            anchor(path, lambda value: True)
    for benchmark in items("benchmarks"):
        anchor(benchmark, is_yaml)
