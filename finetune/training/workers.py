"""Runs fine-tunes in parallel: a few processes for each GPU, or one for each share of the CPU's cores."""

import gc
import os
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager

import psutil
import torch

from sublang.config.finetuning import MOST_EPOCHS
from sublang.config.recipe import Finetune
from sublang.encoder.device import check_ranks
from sublang.encoder.families import FAMILIES
from sublang.encoder.workers import device_pool
from sublang.finetune.runner import PASS_TOKENS
from sublang.finetune.tasks.task import DEFAULT_WINDOW
from sublang.finetune.training.steps import averaged_epochs
from sublang.storage.models import ModelFiles

_MOST_PER_GPU = 6
_HOST_BYTES, _CONTEXT_BYTES = 4e9, 1.5e9  # a process's libraries and examples; CUDA's own share of the GPU
_ACTIVATION_BYTES = 80  # for each token, layer and unit of width, in fp32
_SCORE_BYTES = 24  # for each query, key, head and layer


def workers_per_device(models: Sequence[ModelFiles], settings: Finetune, device: torch.device, ranks: int) -> int:
    """How many fine-tunes to run on each device.

    A GPU waits while Python loads a model, prepares a step or scores dev, and other processes can use that time.
    """
    if device.type == "cpu" or is_exclusive():
        return 1
    gc.collect()
    torch.cuda.empty_cache()  # frees what pretraining left
    by_gpu = 0.9 * torch.cuda.mem_get_info(device)[0] / max(gpu_bytes(model, settings) for model in models)
    by_host = min(len(os.sched_getaffinity(0)), psutil.virtual_memory().available / _HOST_BYTES) / ranks
    return max(1, int(min(by_gpu, by_host, _MOST_PER_GPU)))


def gpu_bytes(model: ModelFiles, settings: Finetune) -> float:
    """Estimates the GPU memory of one fine-tune generously, as if every example filled its window."""
    config = model.config
    layers = model.layers
    parameters = 13 * layers * model.width**2 + config.get("vocab_size", 0) * model.width
    window = settings.max_length or DEFAULT_WINDOW
    tokens = min(settings.batch_size * window, PASS_TOKENS["cuda"])
    # Weights, gradients, Adam's two moments, and 16-bit weights and gradients; then the averaged epochs and their mean.
    averaged = averaged_epochs(settings, settings.epochs or MOST_EPOCHS)
    weights = (20 + 4 * (averaged + 1) * (averaged > 1)) * parameters
    token_bytes = _ACTIVATION_BYTES * model.width
    if config["model_type"] not in FAMILIES:  # its own attention may keep every score, as DeBERTa's does
        token_bytes += _SCORE_BYTES * config.get("num_attention_heads", model.width // 64) * window
    return _CONTEXT_BYTES + weights + token_bytes * tokens * layers


def is_exclusive() -> bool:
    """Whether the GPU admits only one process, as on some clusters."""
    query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader"]
    return bool(shutil.which(query[0])) and b"Exclusive" in subprocess.run(query, capture_output=True).stdout


def workers(ranks: int, per_device: int = 1) -> AbstractContextManager[Executor]:
    """Opens a pool of worker processes, which start when they are first given work."""
    check_ranks(ranks)
    return device_pool(ranks, per_device, "Use fewer ranks, or lower finetune.per_device")
