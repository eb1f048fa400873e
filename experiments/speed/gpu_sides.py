"""What experiments/speed/gpu.py times. Each function has a process of its own, and returns its rate in each round."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import peer
import prediction
import pretraining
import torch
import transformers
from texts import Work
from turns import Turn

from sublang.config.recipe import Evaluation, Recipe
from sublang.domains.tokenizer.vocabulary import Vocabulary, encode_ids, load_tokenizer
from sublang.eval.data.benchmark import load_benchmark
from sublang.eval.data.splits import read_splits
from sublang.finetune.training.preparation import prepare
from sublang.jobs import evaluate as evaluate_job
from sublang.storage.models import find_model

ON_GPU = peer.DEVICE.type == "cuda"


class _Enough(BaseException):
    pass


def _in_rounds(train: Callable[[Turn], None], rounds: int, profiled: bool) -> tuple[list[float], str]:
    """Two turns warm up. After the timed ones, one more may be profiled."""
    marks: list[tuple[float, float]] = []
    profile = torch.profiler.profile(acc_events=True)

    def turn(tokens: float) -> None:
        if ON_GPU:
            torch.cuda.synchronize()
        marks.append((tokens, time.perf_counter()))
        if len(marks) == 2 + rounds + profiled:
            raise _Enough
        if len(marks) == 2 + rounds:
            profile.start()

    began = time.perf_counter()
    with suppress(_Enough):
        train(turn)
    rates = [tokens / (end - start) for (_, start), (tokens, end) in pairwise(marks[1 : rounds + 2])]
    remark = f"warmed up in {marks[1][1] - began:.0f} s"
    if ON_GPU:
        remark += f", peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
        remark += f" of {torch.cuda.max_memory_reserved() / 1e9:.1f} reserved"
    if profiled:
        profile.stop()
        order = "self_device_time_total" if ON_GPU else "self_cpu_time_total"
        remark += "\n" + _brief(profile.key_averages(), order, marks[-1][1] - marks[-2][1])
    return rates, remark


def _brief(events: Any, order: str, seconds: float) -> str:
    """The kernels that take most of the time. On a GPU, operators are left out: they repeat their kernels' times."""
    kept = [each for each in events if (each.device_type.name == "CUDA") == ON_GPU and not each.is_user_annotation]
    kept.sort(key=lambda each: -getattr(each, order))
    total = sum(getattr(each, order) for each in kept) or 1
    lines = [f"{getattr(each, order) / total:10.1%} {each.count:6} calls  {each.key[:90]}" for each in kept[:14]]
    return "\n".join([f"    profile of one turn: busy for {total / 1e6:.2f} of {seconds:.2f} s", *lines])


def sublang_mlm(recipe: Recipe, out: Path, rounds: int, profiled: bool) -> tuple[list[float], str]:
    return _in_rounds(lambda turn: pretraining.run_sublang(recipe, out, turn), rounds, profiled)


def trainer_mlm(recipe: Recipe, out: Path, rounds: int, pass_tokens: int, compiled: bool) -> tuple[list[float], str]:
    """Full rows, fused AdamW, batches made by other processes, and nothing read back between steps."""
    settings = recipe.pretrain
    multiprocessing.set_start_method("fork", force=True)  # as in a script of its own, so that its loaders start at once
    options = {
        "per_device_train_batch_size": pass_tokens // settings.max_length,
        "gradient_accumulation_steps": settings.batch_tokens // pass_tokens,
        "dataloader_num_workers": 8 * ON_GPU,
        "dataloader_persistent_workers": ON_GPU,
        "dataloader_drop_last": True,
        "logging_nan_inf_filter": False,
        # A rehearsal traces the model, and generates no code.
        **({"torch_compile": True, "torch_compile_backend": "inductor" if ON_GPU else "eager"} if compiled else {}),
    }
    trainer = peer.masked_trainer(peer.masked_model(recipe.model), recipe, out, peer.full_rows(recipe, out), **options)
    trainer.remove_callback(transformers.PrinterCallback)
    return _in_rounds(lambda turn: trainer.train_in_turns(turn, settings.log_every, settings.log_every), rounds, False)


def sublang_seeds(model: str, benchmark: Path, settings: Evaluation) -> tuple[list[float], str]:
    """All of `sublang evaluate`, with its workers' start, its floors, MLflow and the report."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        evaluate_job.evaluate([model], [str(benchmark)], settings, Path(scratch, "out"))
        return _per_hour(settings, began)


def trainer_seeds(model: str, benchmark: Path, settings: Evaluation) -> tuple[list[float], str]:
    """One seed after another, grouped by length. It predicts dev in each epoch and test once, and scores neither."""
    began, own = time.perf_counter(), settings.finetune
    data = prepare("tagging", read_splits(load_benchmark(str(benchmark))), find_model(model), own)
    train, dev, test = (peer.labelled_rows(items, True) for items in (data.train, data.dev, data.test))
    if ON_GPU:
        torch.backends.cuda.enable_cudnn_sdp(False)  # its batches change shape too
    options = {
        "num_train_epochs": own.epochs,
        "per_device_train_batch_size": own.batch_size,
        "per_device_eval_batch_size": 256,
        "eval_strategy": "epoch",
        "train_sampling_strategy": "group_by_length",
        "logging_nan_inf_filter": False,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(own.seeds):
            tagger = transformers.AutoModelForTokenClassification.from_pretrained(
                model, num_labels=len(data.task.labels)
            )
            arguments = peer.arguments(Path(scratch), own.precision, seed=seed, **options)
            collator = transformers.DataCollatorForTokenClassification(load_tokenizer(Path(model)))
            trainer = transformers.Trainer(tagger, arguments, collator, train, dev)
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
            trainer.predict(test)
    return _per_hour(settings, began)


def write_tagger(model: str, benchmark: Path, settings: Evaluation, out: Path) -> None:
    """Fine-tune a model until it finds entities, which take time to put together."""
    evaluate_job.finetune(model, str(benchmark), settings, out)


def sublang_predict(tagger: Path, texts: list[str], rounds: int) -> tuple[list[float], str]:
    return _in_rounds(partial(prediction.run_sublang, tagger, _work(tagger, texts, rounds), "bf16"), rounds, False)


def pipeline_predict(tagger: Path, texts: list[str], rounds: int) -> tuple[list[float], str]:
    """Whole documents in batches of 64, sorted by length."""
    if ON_GPU:
        torch.backends.cuda.enable_cudnn_sdp(False)
    work = [(sorted(own, key=len), tokens) for own, tokens in _work(tagger, texts, rounds)]
    return _in_rounds(partial(prediction.run_pipeline, tagger, work, "bf16", 64), rounds, False)


def _work(tagger: Path, texts: list[str], rounds: int) -> Work:
    """No turn has another's documents."""
    backend, turns = Vocabulary.load(tagger).backend, rounds + 2
    return [(texts[at::turns], sum(map(len, encode_ids(backend, texts[at::turns])))) for at in range(turns)]


def _per_hour(settings: Evaluation, began: float) -> tuple[list[float], str]:
    seconds = time.perf_counter() - began
    return [settings.finetune.seeds * 3600 / seconds], f"{seconds:.1f} s in all"
