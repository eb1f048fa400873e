"""Compiling a model's layers with torch.compile, and going on without it where that fails.

The stretch between two layers' attention is compiled as one part, and so is the loss. The number of tokens is left
open, so all layers and all batches share a handful of graphs. Attention is one kernel already.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._functorch import config as functorch_config

from sublang.errors import first_line
from sublang.runtime import console

_GRAPHS = 64  # for each part; torch's own limit of 8 is too few for a sweep over several models
_ALIGNMENT = 16  # bytes


def call_eagerly(part: Callable[..., Any], *arguments: Any) -> Any:
    return part(*arguments)


def can_compile(body: torch.nn.Module) -> bool:
    """Whether every weight is aligned, which ZeRO's flat buffers do not promise.

    A GPU kernel that was compiled for one layer's aligned weights takes the next layer's to be aligned too.
    """
    return all(weight.data_ptr() % _ALIGNMENT == 0 for weight in body.parameters())


class CompiledCalls:
    """Stands in for `call_eagerly`. The first dimension of each tensor counts tokens."""

    def __init__(self) -> None:
        self.failed = False

    def __call__(self, part: Callable[..., Any], *arguments: Any) -> Any:
        tensors = [argument for argument in arguments if isinstance(argument, torch.Tensor) and argument.ndim]
        if self.failed or min(map(len, tensors)) < 2:  # one token would get graphs of its own
            return part(*arguments)
        try:
            for tensor in tensors:
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
            return _compiled(part)(*arguments)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # a missing compiler, missing headers or an operation that cannot be traced
            result = part(*arguments)  # if this raises too, compiling was not the cause
            self.failed = True
            console.warn(
                f"pretrain: the layers could not be compiled ({first_line(error):.200}), so they run as they are. "
                "Install a C++ compiler and Python's headers, or set pretrain.compile=false."
            )
            return result


@cache
def _compiled(part: Callable[..., Any]) -> Callable[..., Any]:
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, _GRAPHS)
    # Or a missing compiler might show only in the backward pass, where there is no going back.
    functorch_config.force_non_lazy_backward_lowering = True
    # With torch's own random numbers, dropout draws the same masks compiled or not, and when a layer is recomputed.
    options: dict[str, Any] = {"fallback_random": True}
    # Left to itself, inductor gives a block more rows the larger the first batch is. Compiled at 131,072 tokens on an
    # H100, the backward pass of BERT's norms was three times as slow as compiled at 32,768, where it takes 16.
    options["triton.mix_order_reduction_split_size"] = 16
    return torch.compile(part, fullgraph=True, dynamic=False, options=options)
