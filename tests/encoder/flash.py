"""FlashAttention's two operators for the CPU, as plain loops that read their arguments as torch's CUDA kernels do.

torch's own schema and derivative still stand between sublang and these loops.
"""

from contextlib import contextmanager

import torch


def attend(query, key, value, query_bounds, key_bounds, rate, seed, window):
    generator, rows = torch.Generator().manual_seed(seed), []
    keys, values = (each.float().split(key_bounds.diff().tolist()) for each in (key, value))
    for q, k, v in zip(query.float().split(query_bounds.diff().tolist()), keys, values, strict=True):
        scores = torch.einsum("qhw,khw->hqk", q, k) / q.shape[-1] ** 0.5
        if window >= 0:
            scores = scores.masked_fill((torch.arange(len(q))[:, None] - torch.arange(len(k))).abs() > window, -1e9)
        kept = torch.rand(scores.shape, generator=generator) >= rate
        rows.append(torch.einsum("hqk,khw->qhw", scores.softmax(-1) * kept / (1 - rate), v))
    return torch.cat(rows).to(query.dtype)


@contextmanager
def on_cpu(fault=None):
    def forward(query, key, value, query_bounds, key_bounds, most_queries, most_keys, rate, causal, debug, **window):
        assert query.dtype == key.dtype == value.dtype != torch.float32 and not causal
        assert query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
        assert query_bounds.dtype == key_bounds.dtype == torch.int32
        assert query_bounds.diff().max() <= most_queries and key_bounds.diff().max() <= most_keys
        assert (query_bounds[-1], key_bounds[-1]) == (len(query), len(key))
        assert window["window_size_left"] == window["window_size_right"]
        seed = torch.randint(2**31, (2,)) if rate else torch.zeros(2, dtype=torch.int64)
        reach, rate = window["window_size_left"] + 2 * (fault == "window"), rate * (fault != "no dropout")
        with torch.autocast("cpu", enabled=False):
            result = attend(query, key, value, query_bounds, key_bounds, rate, int(seed[0]), reach)
        return result, torch.empty(0), seed, torch.empty(0), torch.empty(0)

    def backward(gradient, query, key, value, _, __, query_bounds, key_bounds, *others, **window):
        rate, seed = others[2], int(others[4][0]) + (fault == "other masks")

        def result(*packed):
            return attend(*packed, query_bounds, key_bounds, rate, seed, window["window_size_left"])

        # Below autograd's own layer, which an operator's code runs in, no graph is recorded.
        with torch._C._ForceDispatchKeyGuard(*outer_keys), torch.enable_grad():
            inputs = [each.detach().requires_grad_() for each in (query, key, value)]
            return torch.autograd.grad(result(*inputs), inputs, gradient)

    outer_keys = torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", forward, "CPU")
        library.impl("_flash_attention_backward", backward, "CPU")
        yield
