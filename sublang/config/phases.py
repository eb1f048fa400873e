"""Lays out a recipe with `then` as several runs in a row.

Each starts from the previous one's model, or names a student, which that model then teaches.
"""

from dataclasses import dataclass
from pathlib import Path

from sublang.config.recipe import Recipe, Tokenizer
from sublang.config.recipe_files import phases_of


@dataclass(frozen=True)
class Phase:
    recipe: Recipe
    out: Path
    stand_in: Recipe  # with models from before any training, so that it can be checked before its own exist
    is_student: bool = False  # whether it starts from a model of its own


def lay_out_phases(recipe: Recipe, out: Path) -> list[Phase]:
    """Give each phase its recipe and its folder. The last phase uses `out`, and the others folders within it."""
    recipes = phases_of(recipe)
    phases: list[Phase] = []
    for number, stand_in in enumerate(recipes, 1):
        folder = out
        if number < len(recipes):
            folder = out / "earlier" / str(number)
            stand_in = stand_in.model_copy(update={"steer": None})
        if not phases:
            phases.append(Phase(stand_in, folder, stand_in))
        elif "model" in recipe.then[number - 2]:
            phases.append(Phase(_taught_by(phases[-1], stand_in), folder, stand_in, is_student=True))
        else:
            phases.append(Phase(_continuing(phases[-1], stand_in), folder, stand_in))
    return phases


def student_number(phases: list[Phase]) -> int:
    """The index of the phase in which the last one's model began: a student's, or else 0."""
    return max((number for number, phase in enumerate(phases) if phase.is_student), default=0)


def _taught_by(previous: Phase, recipe: Recipe) -> Recipe:
    pretrain = recipe.pretrain.model_copy(update={"teacher": str(previous.out / "model")})
    return recipe.model_copy(update={"pretrain": pretrain})


def _continuing(previous: Phase, recipe: Recipe) -> Recipe:
    """RTD's generator and a student's teacher continue too, unless this phase names another."""
    before = previous.stand_in.pretrain
    changes: dict[str, object] = {}
    if recipe.pretrain.generator == before.generator and before.objective == "rtd":
        changes["generator"] = None
    if recipe.pretrain.teacher == before.teacher:
        changes["teacher"] = previous.recipe.pretrain.teacher
    start = {
        "model": str(previous.out / "model"),
        "from_scratch": None,
        "tokenizer": Tokenizer.model_validate({}),
        "pretrain": recipe.pretrain.model_copy(update=changes),
    }
    return recipe.model_copy(update=start)
