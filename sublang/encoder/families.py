"""Each supported architecture's layers, run over packed tokens through the stock model's own submodules.

Only the read positions are needed from the last layer, so it computes only keys and values for the others. Weights are
reached by calling their modules and never read directly: that call is what makes ZeRO-3 gather them. Only compiled
code, which never runs under ZeRO-3, may read them.

All that lies between one layer's attention and the next one's is a function of tensors alone, so that it can be
compiled as one piece.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from sublang.encoder.attention import Attention
from sublang.encoder.batch import Batch
from sublang.encoder.rotary import rotated_parts

Tensors = tuple[torch.Tensor, ...]
Block = Callable[..., Tensors]
Runner = Callable[..., Tensors]  # run(block, *tensors) gives block(*tensors)
Call = Callable[..., Any]  # call(part, *arguments) gives part(*arguments)


@dataclass(frozen=True)
class Embedded:
    layers: Any
    hidden: torch.Tensor  # [tokens, hidden]
    rotations: Sequence[Tensors] = ()  # each layer's cosines and sines, if its positions are rotary


@dataclass(frozen=True)
class Family:
    embed: Callable[[Any, Batch], Embedded]
    # before(layer, hidden, read, *rotation) gives the queries, keys and values, each [tokens, heads, width], and then
    # the hidden states. Unless `read` is None, the queries and the hidden states are those at the read positions.
    before: Callable[..., Tensors]
    after: Callable[[Any, torch.Tensor, torch.Tensor], torch.Tensor]  # after(layer, attention's result, hidden)
    attention_dropout: Callable[[Any], float]
    finish: Callable[[Any, torch.Tensor], torch.Tensor] = lambda body, hidden: hidden


def last_hidden(body: Any, batch: Batch, run: Runner, call: Call) -> torch.Tensor:
    """The final hidden states at the read positions, [reads, hidden]."""
    family = FAMILIES[body.config.model_type]
    embedded = family.embed(body, batch)
    return family.finish(body, through_layers(body, batch, embedded, range(len(embedded.layers)), run, call))


def through_layers(
    body: Any, batch: Batch, embedded: Embedded, numbers: range, run: Runner, call: Call
) -> torch.Tensor:
    """Pass `embedded.hidden` through these layers. The top layer gives [reads, hidden], any other [tokens, hidden]."""
    family = FAMILIES[body.config.model_type]
    layers = list(embedded.layers)
    windows = windows_of(body.config)
    attention = cache(partial(Attention, batch))

    def block(number: int, hidden: torch.Tensor, mixed: torch.Tensor | None = None) -> Tensors:
        """From the result of the attention below to that of this layer's."""
        layer = layers[number]
        read_only = layer is layers[-1] and batch.bounds is None
        read = batch.read if read_only else None
        rotation = embedded.rotations[number] if embedded.rotations else ()
        if mixed is None:
            found = call(family.before, layer, hidden, read, *rotation)
        else:
            found = call(_between, family, layers[number - 1], layer, mixed, hidden, read, *rotation)
        query, key, value, hidden = found
        rate = family.attention_dropout(layer) if layer.training else 0.0
        return hidden, attention(read_only, windows[number])(query, key, value, rate)

    state: Tensors = (embedded.hidden,)
    for number in numbers:
        state = run(partial(block, number), *state)
    hidden, mixed = state
    return call(family.after, layers[numbers[-1]], mixed, hidden)


def _between(family: Family, below: Any, layer: Any, mixed: torch.Tensor, hidden: torch.Tensor, *rest: Any) -> Tensors:
    return family.before(layer, family.after(below, mixed, hidden), *rest)


def _at(values: torch.Tensor, read: torch.Tensor | None) -> torch.Tensor:
    return values if read is None else values.index_select(0, read)


def _in_heads(heads: int, *projected: torch.Tensor) -> Tensors:
    return tuple(each.unflatten(1, (heads, -1)) for each in projected)


def _bert_before(layer: Any, hidden: torch.Tensor, read: torch.Tensor | None) -> Tensors:
    attention, asking = layer.attention.self, _at(hidden, read)
    projected = attention.query(asking), attention.key(hidden), attention.value(hidden)
    return *_in_heads(attention.num_attention_heads, *projected), asking


def _bert_after(layer: Any, mixed: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
    return layer.feed_forward_chunk(layer.attention.output(mixed, hidden))


def _bert_embed(body: Any, batch: Batch) -> Embedded:
    positions = batch.positions + getattr(body.embeddings, "padding_idx", -1) + 1
    # A BERT tokenizer gives a pair's second text type 1, even to a model that has only type 0.
    types = batch.types if body.config.type_vocab_size > 1 else torch.zeros_like(batch.types)
    hidden = body.embeddings(batch.ids[None], token_type_ids=types[None], position_ids=positions[None])[0]
    if hasattr(body, "embeddings_project"):
        hidden = body.embeddings_project(hidden)
    return Embedded(body.encoder.layer, hidden)


def _distilbert_before(layer: Any, hidden: torch.Tensor, read: torch.Tensor | None) -> Tensors:
    attention, asking = layer.attention, _at(hidden, read)
    projected = attention.q_lin(asking), attention.k_lin(hidden), attention.v_lin(hidden)
    return *_in_heads(attention.n_heads, *projected), asking


def _distilbert_after(layer: Any, mixed: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
    hidden = layer.sa_layer_norm(layer.attention.out_lin(mixed) + hidden)
    return layer.output_layer_norm(layer.ffn.ff_chunk(hidden) + hidden)


def _distilbert_embed(body: Any, batch: Batch) -> Embedded:
    return Embedded(body.transformer.layer, body.embeddings(batch.ids[None], position_ids=batch.positions[None])[0])


def _modernbert_before(
    layer: Any, hidden: torch.Tensor, read: torch.Tensor | None, cos: torch.Tensor, sin: torch.Tensor
) -> Tensors:
    fused = layer.attn.Wqkv(layer.attn_norm(hidden))
    query, key, value = rotated_parts(fused.unflatten(1, (3, -1, layer.attn.head_dim)), cos, sin)
    return _at(query, read), key, value, _at(hidden, read)


def _modernbert_after(layer: Any, mixed: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
    hidden = hidden + layer.attn.out_drop(layer.attn.Wo(mixed))
    return hidden + _gated(layer.mlp, layer.mlp_norm(hidden))


def _gated(mlp: Any, normed: torch.Tensor) -> torch.Tensor:
    """Compiled, each half gets its own product: the kernel that would join their gradients is twice as slow."""
    if not torch.compiler.is_compiling() or mlp.Wi.bias is not None:
        return mlp(normed)
    values, gate = (torch.nn.functional.linear(normed, half) for half in mlp.Wi.weight.chunk(2))
    return mlp.Wo(mlp.drop(mlp.act(values) * gate))


def _modernbert_embed(body: Any, batch: Batch) -> Embedded:
    hidden = body.embeddings(batch.ids)
    rotations = {}
    for kind in sorted(set(body.config.layer_types)):
        cos, sin = body.rotary_emb(hidden, batch.positions[None], kind)
        rotations[kind] = cos[0], sin[0]
    return Embedded(body.layers, hidden, [rotations[kind] for kind in body.config.layer_types])


def windows_of(config: Any) -> list[int | None]:
    """How far a query looks in each layer; None for the whole sequence."""
    kinds = getattr(config, "layer_types", None) or [None] * config.num_hidden_layers
    return [config.sliding_window if kind == "sliding_attention" else None for kind in kinds]


_BERT = Family(_bert_embed, _bert_before, _bert_after, lambda layer: layer.attention.self.dropout.p)
FAMILIES = {
    "bert": _BERT,
    "roberta": _BERT,
    "electra": _BERT,
    "distilbert": Family(
        _distilbert_embed, _distilbert_before, _distilbert_after, lambda layer: layer.attention.dropout.p
    ),
    "modernbert": Family(
        _modernbert_embed,
        _modernbert_before,
        _modernbert_after,
        attention_dropout=lambda layer: layer.attn.attention_dropout,
        finish=lambda body, hidden: body.final_norm(hidden),
    ),
}
