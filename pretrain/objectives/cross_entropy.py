"""Cross-entropy over a large vocabulary, with one copy of the logits in memory where torch's own has three."""

from collections.abc import Iterator
from typing import Any

import torch

from sublang.encoder.compiling import CompiledCalls

IGNORED = -100
_ELEMENTS = {"cpu": 1 << 20, "cuda": 1 << 25}  # of the logits that are worked on at once


def summed_cross_entropy(
    logits: torch.Tensor, labels: torch.Tensor, compiled: CompiledCalls | None = None
) -> torch.Tensor:
    """Sum the loss over [targets, vocabulary] logits, in fp32. Backward overwrites them with their gradient."""
    if compiled and not compiled.failed and logits.requires_grad:
        return _CompiledCrossEntropy.apply(logits, labels, compiled)
    return _CrossEntropy.apply(logits, labels)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(logits, labels)
        losses = [
            torch.nn.functional.cross_entropy(part.float(), own, ignore_index=IGNORED, reduction="sum")
            for part, own in chunks(logits, labels)
        ]
        return torch.stack(losses).sum()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        logits, labels = (each.detach() for each in context.saved_tensors)
        for part, own in chunks(logits, labels):
            counted = (own != IGNORED).float()[:, None]
            probabilities = part.softmax(-1, torch.float32).scatter_add_(1, own.clamp(min=0)[:, None], -counted)
            torch.mul(probabilities, counted * gradient, out=part)
        return logits, None


class _CompiledCrossEntropy(torch.autograd.Function):
    """A compiler never stores the logits in fp32, so it needs no chunks."""

    @staticmethod
    def forward(context: Any, logits: torch.Tensor, labels: torch.Tensor, compiled: CompiledCalls) -> torch.Tensor:
        log_sums = compiled(_log_sums, logits.detach())
        context.save_for_backward(logits, labels, log_sums)
        context.compiled = compiled
        losses = log_sums - logits.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        return losses.where(labels != IGNORED, 0).sum()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        logits, labels, log_sums = (each.detach() for each in context.saved_tensors)
        context.compiled(_overwrite_with_gradient, logits, labels, log_sums, (labels != IGNORED) * gradient)
        return logits, None, None


def _log_sums(logits: torch.Tensor) -> torch.Tensor:
    largest = logits.float().amax(1, keepdim=True)
    return (logits.float() - largest).exp().sum(1).log() + largest[:, 0]


def _overwrite_with_gradient(
    logits: torch.Tensor, labels: torch.Tensor, log_sums: torch.Tensor, scales: torch.Tensor
) -> None:
    probabilities = (logits.float() - log_sums[:, None]).exp()
    is_label = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    logits.copy_((probabilities - is_label.float()) * scales[:, None])


def chunks(logits: torch.Tensor, labels: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    rows = max(1, _ELEMENTS.get(logits.device.type, logits.numel()) // logits.shape[1])
    return zip(logits.split(rows), labels.split(rows), strict=True)
