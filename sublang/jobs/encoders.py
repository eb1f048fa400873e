"""The encoders that a run scores, and their size and speed where they differ in those."""

from collections.abc import Mapping

from sublang.config.phases import Phase, student_number
from sublang.eval.scoring.summaries import EncoderSummary
from sublang.stages.keys import Plan, find_start
from sublang.storage.artifacts import Stage
from sublang.storage.models import ModelFiles, find_model

LARGE_BASE = "large base"


def encoders_of(phases: list[Phase]) -> dict[str, ModelFiles]:
    """The encoders by their rows in the report. The first is the one from which model/ was made."""
    number = student_number(phases)
    encoders = {"base": find_start(phases[number].recipe, phases[number].out)}
    if phases[-1].recipe.pretrain.steps:
        encoders["adapted"] = find_model(str(phases[-1].out / "model"))
    if number:
        first = phases[student_number(phases[:number])]
        encoders[LARGE_BASE] = find_start(first.recipe, first.out)
        encoders["large adapted"] = find_model(str(phases[number - 1].out / "model"))
    return encoders


def summarise_encoders(plan: Plan, encoders: Mapping[str, ModelFiles]) -> dict[str, EncoderSummary]:
    """Each is timed once, so that a repeated command gives the same results."""
    summaries = {}
    precision = plan.recipe.finetune.precision
    for name, files in encoders.items():
        settings = {"precision": precision, "inputs": {"model": files.fingerprint}}
        stage = Stage(f"{name}, speed", plan.workspace.folder / "speed" / name.replace(" ", "-"), settings)
        if not stage.finished:
            with stage.building() as (_, summary):
                summary.update(_measure(files, precision))
        is_trained_here = files.folder.name == "model" and files.folder.is_relative_to(plan.out)
        folder = str(files.folder.relative_to(plan.out)) if is_trained_here else None
        summaries[name] = EncoderSummary(name=files.name, folder=folder, **stage.summary)
    return summaries


def _measure(files: ModelFiles, wanted_precision: str) -> dict[str, object]:
    from sublang.encoder.device import device_name, pick_device, pick_precision
    from sublang.encoder.load import load_model
    from sublang.encoder.throughput import tokens_per_second

    device = pick_device()
    precision = pick_precision(wanted_precision, device, "finetune.precision")
    model = load_model(files, "embedding", 0).model
    return {
        "parameters": model.num_parameters(),
        "tokens_per_second": tokens_per_second(model, device, precision),
        "measured_on": f"{device_name(device)} in {precision}",
    }
