"""Which device to compute on, and in which precision."""

import ctypes
import os
import platform

import torch

from sublang.errors import SublangError

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(alone: bool = True) -> torch.device:
    """Unless sublang is `alone` in the process, how memory is kept is not for it to change."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if alone:
        reuse_buffers()
    return torch.device("cpu")


def check_ranks(ranks: int) -> None:
    if torch.cuda.is_available() and ranks > (found := torch.cuda.device_count()):
        raise SublangError(f"--ranks {ranks}: each rank needs a GPU, and {found} are visible. Use {found} or fewer.")


def pick_precision(wanted: str, device: torch.device, key: str) -> str:
    """Settle `auto`. Emulated bf16 is several times slower than fp32, so only real instructions count."""
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else _cpu_has_bf16()
    if wanted in ("fp16", "tf32") and device.type == "cpu":
        raise SublangError(f"{key}: {wanted} needs a GPU, and none was found. Use auto.")
    return wanted if wanted != "auto" else "bf16" if has_bf16 else "fp32"


def _cpu_has_bf16() -> bool:
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("amx_bf16", "avx512_bf16"))


def use_precision(precision: str) -> None:
    """TF32 is a switch for the whole process, so whatever computes next sets it, on or off."""
    torch.backends.cuda.matmul.fp32_precision = "tf32" if precision == "tf32" else "ieee"


def reuse_buffers() -> None:
    """Have glibc keep freed memory. Otherwise each large tensor is mapped anew, and every page of it faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, -1)  # never
        # oneDNN keeps a kernel for each shape, and no two packed batches have the same. Strewn over the heap, those
        # would break up its gaps and make it grow step after step. In fp32, it runs the activation alone.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16" if _cpu_has_bf16() else "1")
