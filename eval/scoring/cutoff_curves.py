"""Precision and recall of each label at a range of cut-offs, for choosing one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sublang.eval.scoring.records import CutoffCurve

CUTOFFS = np.arange(1, 20) / 20
_FEWEST_EXAMPLES, _MOST_LABELS = 3, 12
CUTOFF_CURVES = "cutoffs.jsonl"  # in a fine-tune's folder


def cutoff_curves(examples: Sequence[Any], probabilities: Sequence[Any]) -> dict[str, CutoffCurve]:
    """Returns curves for the commonest labels, or none unless each example has a probability for each label."""
    if not all(isinstance(each, Mapping) for each in probabilities):
        return {}
    counts = Counter(label for example in examples for label in example.classes if label in probabilities[0])
    curves = {}
    for label, support in counts.most_common(_MOST_LABELS):
        if support >= _FEWEST_EXAMPLES:
            given = np.array([each.get(label, 0) for each in probabilities]) > CUTOFFS[:, None]
            hits = (given & [label in example.classes for example in examples]).sum(1)
            curves[label] = CutoffCurve(
                support=support,
                cutoffs=CUTOFFS.tolist(),
                precision=[
                    round(100 * float(own / of), 1) if of else None for own, of in zip(hits, given.sum(1), strict=True)
                ],
                recall=(100 * hits / support).round(1).tolist(),
            )
    return curves
