"""Plain warnings for the usual ways in which pretraining fails. The thresholds are rules of thumb."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_LEAST_FALL, _MOST_RISE, _MOST_FORGETTING = 0.01, 0.02, 0.15  # as shares of the loss
_WEAK_GENERATOR, _FAIR_GENERATOR, _STRONG_GENERATOR, _FEWEST_FOUND = 0.05, 0.25, 0.9, 0.02


def find_warnings(
    log: Sequence[Mapping[str, Any]], before: Mapping[str, Any], after: Mapping[str, Any]
) -> Iterator[str]:
    """Yield a warning for each failure that the log or the diagnostics show. Those may be empty."""
    # A discriminator's loss also rises when its generator gets better, so only the generator's shows a trend.
    name = "heldout_generator_loss" if "heldout_generator_loss" in log[0] else "heldout_loss"
    curve, losses = (
        {row["step"]: row[name] for row in log if name in row},
        [row["loss"] for row in log if "loss" in row],
    )
    (first, *_, last), best = curve.values(), min(curve, key=curve.__getitem__)
    part = max(len(losses) // 5, 1)
    if last > curve[best] * (1 + _MOST_RISE) and sum(losses[-part:]) < sum(losses[:part]):
        yield (
            f"Overfitting: held-out loss rose from {curve[best]:.3f} at step {best:,} to {last:.3f}, while training "
            "loss fell. Add text, or lower pretrain.steps."
        )
    elif last > first * (1 - _LEAST_FALL):
        yield (
            f"No learning: held-out loss went from {first:.3f} to {last:.3f}. Try another pretrain.learning_rate, or "
            "more pretrain.steps."
        )

    was, now = (each.get("targets", {}).get("general_text") for each in (before, after))
    if was and now and now["loss"] > was["loss"] * (1 + _MOST_FORGETTING):
        yield (
            f"Forgetting: loss on general text rose from {was['loss']:.3f} to {now['loss']:.3f}. Mix some in with "
            "corpus.general, or lower pretrain.learning_rate."
        )

    if (right := after.get("samples_right")) is None:
        return
    found = after["targets"].get("detecting_replaced", {}).get("accuracy", 0)
    if found < _FEWEST_FOUND and right < _FAIR_GENERATOR:
        yield (
            f"The discriminator has not learnt: it finds {found:.0%} of the replacements, though only {right:.0%} of "
            "the generator's samples are right. It may fine-tune worse than before. Raise pretrain.steps and lower "
            "pretrain.learning_rate, or start from a pretrained encoder."
        )
    elif right < _WEAK_GENERATOR:
        yield (
            f"The generator is too weak: {right:.0%} of its samples are right, so replacements are easy to spot. "
            "Raise pretrain.generator_layers or pretrain.steps."
        )
    elif right > _STRONG_GENERATOR or found < _FEWEST_FOUND:
        yield (
            f"The generator is too strong: {right:.0%} of its samples are right, and the discriminator finds "
            f"{found:.0%} of the rest. Lower pretrain.generator_layers, or raise pretrain.steps."
        )
