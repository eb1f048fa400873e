"""Saving the adapted encoder as a standard Hugging Face folder, and checking that it loads back the same."""

from pathlib import Path

import torch

from sublang.domains.tokenizer.vocabulary import Vocabulary, load_tokenizer
from sublang.encoder.load import load_model, quietly, save_tokenizer
from sublang.pretrain.job import Job
from sublang.pretrain.objectives.objective import Objective
from sublang.pretrain.start import load_start


def export_model(weights: dict[str, torch.Tensor], job: Job, folder: Path) -> Objective:
    """Save `weights` through a newly loaded model, since ZeRO and training alter the tied weights and config."""
    settings = job.settings.model_copy(update={"dropout": None, "activation_checkpointing": False})
    start = load_start(job.base, job.generator, Vocabulary.load(job.tokenizer), settings, job.teacher)
    for name, parameter in start.objective.named_parameters():
        parameter.data = weights[name]
    for place, model in start.objective.models.items():
        trained = dict(model.named_parameters())
        # Pretraining has no use for the pooler, but classifiers do: without it the base would start with an advantage.
        borrows = not place and any("pooler." in name for name in start.unused)
        with quietly():
            if borrows:
                model.base_model.pooler = load_model(job.base, "embedding", 0).model.pooler
            model.save_pretrained(folder / place)
            save_tokenizer(load_tokenizer(job.tokenizer), model.config, folder / place)
            again, report = type(model).from_pretrained(folder / place, output_loading_info=True)
        if borrows:
            model.base_model.pooler = None
        wrong = {
            name for name, each in again.named_parameters() if name not in trained or not each.equal(trained[name])
        }
        if problems := sorted(wrong | set(report["missing_keys"])):
            raise RuntimeError(f"the exported model does not load back as it was trained: {', '.join(problems)}")
    return start.objective
