"""Writing the adapted encoder as a standard Hugging Face folder, and checking it before anyone is told so."""

from pathlib import Path

import torch
import transformers

from sublang.domains.vocabulary import Vocabulary, load_tokenizer
from sublang.encoder.load import load_model, quietly
from sublang.models import ModelFiles
from sublang.pretrain.embeddings import adopt_vocabulary


def export_model(weights: dict[str, torch.Tensor], base: ModelFiles, tokenizer_folder: Path, folder: Path) -> None:
    """Pour `weights` into a fresh copy of `base`, which has the ties and the config that ZeRO and training altered."""
    original = Vocabulary.load(base.folder)
    loaded = load_model(base, "mlm", original.size)
    model = loaded.model
    adopt_vocabulary(model, original, Vocabulary.load(tokenizer_folder))
    with quietly():
        for name, parameter in model.named_parameters():
            parameter.data = weights[name]
        if any("pooler." in name for name in loaded.unused):
            # MLM has no use for the pooler, but classifiers do: without it the base would start with an advantage.
            model.base_model.pooler = transformers.AutoModel.from_pretrained(base.folder, dtype=torch.float32).pooler
        model.save_pretrained(folder)
        load_tokenizer(tokenizer_folder).save_pretrained(folder)

        again, report = transformers.AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
    wrong = {name for name, each in again.named_parameters() if name not in weights or not each.equal(weights[name])}
    if problems := sorted(wrong | set(report["missing_keys"])):
        raise RuntimeError(f"the exported model does not load back as it was trained: {', '.join(problems)}")
