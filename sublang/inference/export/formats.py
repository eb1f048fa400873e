"""Writes each export format and runs it. A writer returns the runtime and the difference from the model's outputs."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import torch

from sublang.domains.tokenizer.vocabulary import load_tokenizer
from sublang.encoder.batch import Batch
from sublang.encoder.forward import at_reads, logits_of, stock_inputs
from sublang.encoder.load import importing_deepspeed, make_contiguous, model_class, quietly
from sublang.encoder.onnx_model import ONNX_FILE, OnnxEncoder, write_onnx
from sublang.errors import SublangError
from sublang.finetune.saved import save_task
from sublang.finetune.vectors import embed_texts
from sublang.inference.export.card import model_card
from sublang.inference.export.probe import EXACT, QUESTION, Origin, difference, split_scores
from sublang.inference.records import Export
from sublang.inference.serving import LOADER, Served
from sublang.runtime.extras import need
from sublang.storage.artifacts import write_json
from sublang.storage.outputs import scratch_in
from sublang.storage.run_folder import folder_of_run
from sublang.storage.tracking.address import tracking_uri

# Rounding to 8 bits moves a trained model's outputs by a few per cent. This much means that it broke.
_ROUNDED = 0.35


def write_huggingface(origin: Origin, folder: Path) -> tuple[str, float]:
    _copy(origin, folder)
    _write_card(origin, folder, "huggingface")
    head = origin.model.task.head
    with quietly():
        loaded = model_class(head).from_pretrained(folder, dtype=torch.float32).eval()

    def stock_forward(batch: Batch) -> torch.Tensor:
        output = loaded(**(inputs := stock_inputs(loaded.config, batch)))
        if head == "embedding":
            return torch.nn.functional.normalize(
                (output.last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
            )
        return logits if (logits := logits_of(output)).ndim == 2 else at_reads(loaded.config, logits, batch)

    _check_tokenizer(origin, folder)
    return "transformers", origin.compare(stock_forward, "transformers")


def write_sentence_transformers(origin: Origin, folder: Path) -> tuple[str, float]:
    task = origin.model.task
    if task.head != "embedding":
        raise SublangError(
            f"--format sentence-transformers: it would lose this {task.scoring.kind} model's head. "
            "Choose another format, or give an encoder or a retrieve model."
        )
    need("sentence-transformers", "sentence_transformers")
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    with (
        quietly(),
        importing_deepspeed(),
        warnings.catch_warnings(action="ignore"),
        scratch_in(folder.parent) as source,
    ):
        _copy(origin, source)
        body = Transformer(str(source), max_seq_length=task.max_length)
        make_contiguous(body)
        modules = [body, Pooling(origin.model.files.width, "mean"), Normalize()]
        prompts = {"query": task.instruction, "document": ""}
        SentenceTransformer(modules=modules, prompts=prompts, device="cpu").save(str(folder), create_model_card=False)
        save_task(task, folder)
        _write_card(origin, folder, "sentence-transformers")
        loaded = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
    found = [*loaded.encode_document(origin.texts), *loaded.encode_query(origin.texts[:1])]
    expected = [*embed_texts(origin.model, origin.texts), *embed_texts(origin.model, origin.texts[:1], queries=True)]
    return "sentence-transformers", difference(expected, found, "sentence-transformers")


def write_onnx_export(origin: Origin, folder: Path, int8: bool) -> tuple[str, float]:
    files, task = origin.model.files, origin.model.task
    with quietly():
        write_onnx(origin.stock, folder / ONNX_FILE, int8)
    origin.stock.config.save_pretrained(folder)
    load_tokenizer(files.folder).save_pretrained(folder)
    save_task(task, folder)
    _write_card(origin, folder, "int8" if int8 else "onnx")
    _check_tokenizer(origin, folder)
    exported = OnnxEncoder(folder / ONNX_FILE, origin.stock.config)
    return "onnxruntime", origin.compare(exported, "onnxruntime", _ROUNDED if int8 else EXACT)


def register(origin: Origin, scratch: Path) -> Export:
    from sublang.storage.tracking import registry

    run = folder_of_run(origin.model.files.folder)
    uri = tracking_uri(run.parent if (run / "run.json").is_file() else Path("runs").resolve())
    (folder := scratch / "model").mkdir()
    write_huggingface(origin, folder)
    served, rows = Served(origin.model), [origin.model.task.probe(text, QUESTION) for text in origin.texts]
    shape, scores = split_scores(served.predict(rows))

    def compare(loaded: Any) -> float:
        its_shape, its_scores = split_scores(loaded.predict(rows))
        # The ones keep a model that finds nothing in these texts from having no length.
        return difference([1, *scores], [1, *its_scores] if its_shape == shape else [], "mlflow.pyfunc")

    place, gap = registry.register(uri, origin.name, folder, LOADER, origin.model.files.fingerprint, compare)
    return Export(place, "mlflow.pyfunc", gap)


def _copy(origin: Origin, folder: Path) -> None:
    """Copies the model's files, so that a pretraining head is kept, and states what they left to be inferred."""
    files = origin.model.files
    for path in files.paths:
        shutil.copyfile(path, folder / path.name)
    write_json(folder / "config.json", files.config)
    if files.lowercase is not None:
        load_tokenizer(files.folder, files.lowercase).save_pretrained(folder)
    if origin.has_task:
        save_task(origin.model.task, folder)


def _write_card(origin: Origin, folder: Path, form: str) -> None:
    card = model_card(origin.name, origin.model.files, origin.model.task if origin.has_task else None, form)
    (folder / "README.md").write_text(card, encoding="utf-8")


def _check_tokenizer(origin: Origin, folder: Path) -> None:
    expected = [each.ids for each in origin.model.task.vocabulary.encode(origin.texts)]
    if load_tokenizer(folder)(origin.texts, add_special_tokens=False).input_ids != expected:
        raise SublangError("the export's tokenizer splits text differently from the model's. Check its files.")
