"""Run a stock Llama's modules on sequences laid end to end.

Its own forward pass guesses their boundaries from the positions, which goes silently wrong when those are minutes.
"""

from typing import Any

import torch
from torch import Tensor

from repbench.model.attention import Boundaries, attend
from repbench.model.rms_norm import rms_normed
from repbench.training.compilation import compilable


def final_states(llama: Any, hidden: Tensor, positions: Tensor, boundaries: Boundaries, rows: Tensor | None) -> Tensor:
    """Of these rows, or of all. The last layer does not finish the others."""
    cos, sin = (angles[0, :, None] for angles in llama.rotary_emb(hidden, positions[None]))
    for layer in llama.layers:
        attended = attend(*_before_attention(layer, hidden, cos, sin), boundaries).flatten(1)
        if rows is not None and layer is llama.layers[-1]:
            hidden, attended = hidden[rows], attended[rows]
        hidden = _after_attention(layer, hidden, attended)
    return _normed(llama.norm, hidden)


@compilable
def _before_attention(layer: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    normed, attention = rms_normed(layer.input_layernorm, hidden), layer.self_attn
    query, key, value = (
        projection(normed).unflatten(1, (-1, attention.head_dim))
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    return _rotated(query, cos, sin), _rotated(key, cos, sin), value


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=-1)
    return (heads * cos + torch.cat([-second, first], dim=-1) * sin).to(heads.dtype)


@compilable
def _after_attention(layer: Any, hidden: Tensor, attended: Tensor) -> Tensor:
    hidden = hidden + layer.self_attn.o_proj(attended)
    return hidden + layer.mlp(rms_normed(layer.post_attention_layernorm, hidden))


@compilable
def _normed(norm: Any, hidden: Tensor) -> Tensor:
    return rms_normed(norm, hidden)
