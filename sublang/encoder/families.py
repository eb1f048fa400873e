"""Each supported architecture's layers, run over packed tokens through the stock model's own submodules.

Every function returns the final hidden states at the read positions, [reads, hidden]. In the last layer nothing else
is needed, so only keys and values are computed for the other positions. Weights are reached by calling their
modules and never read directly: that call is what makes ZeRO-3 gather them.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch

from sublang.encoder.attention import Attention
from sublang.encoder.batch import Batch
from sublang.encoder.rotary import rotated_parts

Layer = Callable[[torch.Tensor], torch.Tensor]
Runner = Callable[[Layer, torch.Tensor], torch.Tensor]  # applies a layer to the hidden states


def _bert(body: Any, batch: Batch, run: Runner) -> torch.Tensor:
    """BERT, RoBERTa and ELECTRA."""

    def block(layer: Any, attend: Attention, last: bool, hidden: torch.Tensor) -> torch.Tensor:
        attention, asking = layer.attention.self, hidden[batch.read] if last else hidden
        projected = attention.query(asking), attention.key(hidden), attention.value(hidden)
        mixed = _attend(projected, attention.num_attention_heads, attend, attention.dropout)
        return layer.feed_forward_chunk(layer.attention.output(mixed, asking))

    positions = batch.positions + getattr(body.embeddings, "padding_idx", -1) + 1
    hidden = body.embeddings(batch.ids[None], token_type_ids=batch.types[None], position_ids=positions[None])[0]
    if hasattr(body, "embeddings_project"):
        hidden = body.embeddings_project(hidden)
    for placed in _with_attention(body.encoder.layer, batch, body.config):
        hidden = run(partial(block, *placed), hidden)
    return hidden


def _distilbert(body: Any, batch: Batch, run: Runner) -> torch.Tensor:
    def block(layer: Any, attend: Attention, last: bool, hidden: torch.Tensor) -> torch.Tensor:
        attention, asking = layer.attention, hidden[batch.read] if last else hidden
        projected = attention.q_lin(asking), attention.k_lin(hidden), attention.v_lin(hidden)
        mixed = _attend(projected, attention.n_heads, attend, attention.dropout)
        hidden = layer.sa_layer_norm(attention.out_lin(mixed) + asking)
        return layer.output_layer_norm(layer.ffn.ff_chunk(hidden) + hidden)

    hidden = body.embeddings(batch.ids[None], position_ids=batch.positions[None])[0]
    for placed in _with_attention(body.transformer.layer, batch, body.config):
        hidden = run(partial(block, *placed), hidden)
    return hidden


def _modernbert(body: Any, batch: Batch, run: Runner) -> torch.Tensor:
    def block(layer: Any, attend: Attention, last: bool, hidden: torch.Tensor) -> torch.Tensor:
        attention = layer.attn
        cos, sin = rotations[layer.attention_type]
        fused = attention.Wqkv(layer.attn_norm(hidden)).unflatten(1, (3, -1, attention.head_dim))
        query, key, value = rotated_parts(fused, cos[0], sin[0])
        if last:
            query, hidden = query[batch.read], hidden[batch.read]
        mixed = attend(query, key, value, attention.attention_dropout if attention.training else 0.0)
        hidden = hidden + attention.out_drop(attention.Wo(mixed))
        return hidden + layer.mlp(layer.mlp_norm(hidden))

    config = body.config
    hidden = body.embeddings(batch.ids)
    rotations = {kind: body.rotary_emb(hidden, batch.positions[None], kind) for kind in sorted(set(config.layer_types))}
    for placed in _with_attention(body.layers, batch, config):
        hidden = run(partial(block, *placed), hidden)
    return body.final_norm(hidden)


def windows_of(config: Any) -> list[int | None]:
    """How far a query looks in each layer; None for the whole sequence."""
    kinds = getattr(config, "layer_types", None) or [None] * config.num_hidden_layers
    return [config.sliding_window if kind == "sliding_attention" else None for kind in kinds]


def _with_attention(layers: Any, batch: Batch, config: Any) -> Iterator[tuple[Any, Attention, bool]]:
    attention = cache(partial(Attention, batch))
    for layer, window in zip(layers, windows_of(config), strict=True):
        last = layer is layers[-1]
        yield layer, attention(last, window), last


def _attend(
    projected: tuple[torch.Tensor, ...], heads: int, attend: Attention, dropout: torch.nn.Dropout
) -> torch.Tensor:
    query, key, value = (each.unflatten(1, (heads, -1)) for each in projected)
    return attend(query, key, value, dropout.p if dropout.training else 0.0)


FAMILIES: dict[str, Callable[[Any, Batch, Runner], torch.Tensor]] = {
    "bert": _bert,
    "roberta": _bert,
    "electra": _bert,
    "distilbert": _distilbert,
    "modernbert": _modernbert,
}
