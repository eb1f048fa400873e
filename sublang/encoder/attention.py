"""Attention over packed sequences, on any device.

Rows of similar length are gathered into one rectangle for the attention product alone. Every other layer sees real
tokens only, and no query sees a key of another row.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from sublang.encoder.batch import Batch, counting, on_device
from sublang.encoder.dropout import dropout


@dataclass(frozen=True)
class Group:
    rows: int
    queries: int  # slots in each row
    keys: int
    hidden: torch.Tensor | None  # [rows, 1, queries or 1, keys], true where a query may not look


@dataclass(frozen=True)
class Layout:
    groups: list[Group]
    query_at: torch.Tensor  # the packed query behind each slot, group after group
    key_at: torch.Tensor
    slot_of: torch.Tensor  # the slot of each packed query


def lay_out(batch: Batch, read_only: bool, window: int | None = None) -> Layout:
    """Plan attention from every position, or from the read ones only, to keys at most `window` away."""
    lengths, device = batch.lengths, batch.ids.device
    counts, positions = (batch.read_counts, batch.read_positions) if read_only else (lengths, counting(lengths))
    key_starts, query_starts = np.cumsum(lengths) - lengths, np.cumsum(counts) - counts
    groups, query_at, key_at, real = [], [], [], []
    for rows in _similar_lengths(lengths):
        keys, queries = np.arange(lengths[rows].max()), np.arange(max(counts[rows].max(), 1))
        is_key, is_query = keys < lengths[rows, None], queries < counts[rows, None]
        # An empty slot borrows index 0. As a key it is hidden; as a query its result is left behind.
        key_at.append(np.where(is_key, key_starts[rows, None] + keys, 0))
        query_at.append(np.where(is_query, query_starts[rows, None] + queries, 0))
        real.append(is_query)
        hidden = None if is_key.all() else torch.from_numpy(~is_key).to(device)[:, None, None]
        if window is not None and len(keys) > window + 1:
            # Empty slots sit at position 0, which always has a key in reach, so that no softmax is over nothing.
            origins = on_device(np.where(is_query, positions[query_at[-1]], 0), device)
            far = (origins[:, None, :, None] - on_device(keys, device)).abs() > window
            hidden = far if hidden is None else far | hidden
        groups.append(Group(len(rows), len(queries), len(keys), hidden))
    all_queries, all_keys, all_real = (np.concatenate(parts, axis=None) for parts in (query_at, key_at, real))
    slot_of = np.empty(len(positions), np.int64)
    slot_of[all_queries[all_real]] = np.flatnonzero(all_real)
    return Layout(groups, *(on_device(indices, device) for indices in (all_queries, all_keys, slot_of)))


def attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, layout: Layout, rate: float) -> torch.Tensor:
    """[queries, heads, width] over [tokens, heads, width] gives [queries, heads * width]. `rate` is the dropout."""

    def gathered(packed: torch.Tensor, at: torch.Tensor, slots: list[int]) -> list[torch.Tensor]:
        parts = packed.index_select(0, at).split(
            [group.rows * n for group, n in zip(layout.groups, slots, strict=True)]
        )
        return [part.unflatten(0, (-1, n)).transpose(1, 2) for part, n in zip(parts, slots, strict=True)]

    key_slots = [group.keys for group in layout.groups]
    rectangles = zip(
        gathered(query, layout.query_at, [group.queries for group in layout.groups]),
        gathered(key, layout.key_at, key_slots),
        gathered(value, layout.key_at, key_slots),
        layout.groups,
        strict=True,
    )
    results = [_product(q, k, v, group.hidden, rate).transpose(1, 2).flatten(0, 1) for q, k, v, group in rectangles]
    return torch.cat(results).flatten(1).index_select(0, layout.slot_of)


def _product(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, hidden: torch.Tensor | None, rate: float
) -> torch.Tensor:
    if rate == 0 or query.device.type != "cpu":
        return scaled_dot_product_attention(query, key, value, None if hidden is None else ~hidden, rate)
    # With dropout, the CPU's fused kernel gives way to these same steps, but with torch's slow masks.
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
    if hidden is not None:
        scores = scores + torch.zeros_like(hidden, dtype=scores.dtype).masked_fill_(hidden, -torch.inf)
    return dropout(scores.softmax(-1), rate) @ value


def _similar_lengths(lengths: np.ndarray) -> list[np.ndarray]:
    """Row numbers in groups, where each row is within a quarter, or 16 tokens, of its group's longest."""
    order = np.argsort(-lengths, kind="stable")
    cuts, longest = [], lengths[order[0]]
    for at, length in enumerate(lengths[order]):
        if longest - length > max(16, longest // 4):
            cuts.append(at)
            longest = length
    return np.split(order, cuts)
