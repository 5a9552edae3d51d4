"""Backbones: a stock transformers model whose modules we run on sequences laid end to end.

Its own forward pass guesses their boundaries from the positions, which goes silently wrong when those are minutes.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import LlamaForCausalLM, Qwen3ForCausalLM

from repbench.io.timelines import END, START
from repbench.model.attention import Boundaries, attend
from repbench.model.settings import Architecture
from repbench.training.compilation import compilable

LLAMA_3_2_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
QWEN_3_ROPE = {"rope_type": "default", "rope_theta": 1_000_000.0}


# Takes a layer's number, and its query, key and value as (tokens, heads, head size). Returns that shape.
Attention = Callable[[int, Tensor, Tensor, Tensor], Tensor]


class Llama(nn.Module):
    """The paper's backbone. A relative of Llama subclasses it, with its own `stock_class` and what else differs."""

    stock_class: Any = LlamaForCausalLM
    norm_epsilon = 1e-5
    rope: Mapping[str, Any] = LLAMA_3_2_ROPE

    def __init__(self, architecture: Architecture, vocab_size: int) -> None:
        super().__init__()
        self.stock = self.stock_class(self.config(architecture, vocab_size))

    @classmethod
    def config(cls, architecture: Architecture, vocab_size: int) -> Any:
        """The stock model's config, which a checkpoint also stores."""
        return cls.stock_class.config_class.from_dict(
            {
                "vocab_size": vocab_size,
                "hidden_size": architecture.hidden_size,
                "intermediate_size": architecture.mlp_size,
                "num_hidden_layers": architecture.layers,
                "num_attention_heads": architecture.heads,
                "num_key_value_heads": architecture.heads,
                "head_dim": architecture.head_size,
                "tie_word_embeddings": architecture.tied_embeddings,
                "rms_norm_eps": cls.norm_epsilon,
                "rope_parameters": dict(cls.rope),
                "max_position_embeddings": 131_072,
                "bos_token_id": START,
                "eos_token_id": END,
            }
        )

    def forward(self, hidden: Tensor, positions: Tensor, boundaries: Boundaries, rows: Tensor | None) -> Tensor:
        """From input embeddings to the final hidden states of these rows, or of all."""
        return self.run(hidden, positions, lambda _, query, key, value: attend(query, key, value, boundaries), rows)

    def run(self, hidden: Tensor, positions: Tensor, attention: Attention, rows: Tensor | None = None) -> Tensor:
        """The same with any attention, such as one that reads a cache."""
        decoder = self.stock.model
        cos, sin = self._angles(hidden, positions)
        for number, layer in enumerate(decoder.layers):
            attended = attention(number, *self._before_attention(layer, hidden, cos, sin)).flatten(1)
            # No later layer needs the other rows.
            if rows is not None and layer is decoder.layers[-1]:
                hidden, attended = hidden[rows], attended[rows]
            hidden = _after_attention(layer, hidden, attended)
        return _final_norm(decoder.norm, hidden)

    def moved(self, keys: Tensor, distances: Tensor) -> Tensor:
        """The keys, as (tokens, heads, head size), as if each token stood that many positions later."""
        return _rotate(keys, *self._angles(keys, distances))

    def _angles(self, like: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin = self.stock.model.rotary_emb(like, positions[None])
        return cos[0, :, None], sin[0, :, None]

    def query_key_value(self, attention: Any, normed: Tensor) -> list[Tensor]:
        """One layer's projections before RoPE, each as (tokens, heads, head size)."""
        projections = attention.q_proj, attention.k_proj, attention.v_proj
        return [projection(normed).unflatten(1, (-1, attention.head_dim)) for projection in projections]

    @compilable
    def _before_attention(self, layer: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = self.query_key_value(layer.self_attn, rms_norm(layer.input_layernorm, hidden))
        return _rotate(query, cos, sin), _rotate(key, cos, sin), value


class Qwen3(Llama):
    """The backbone that the paper's later version adds. It normalizes each head's query and key."""

    stock_class = Qwen3ForCausalLM
    norm_epsilon = 1e-6
    rope = QWEN_3_ROPE

    def query_key_value(self, attention: Any, normed: Tensor) -> list[Tensor]:
        query, key, value = super().query_key_value(attention, normed)
        # Under autocast a norm returns float32, and attention needs one type.
        return [attention.q_norm(query).to(value.dtype), attention.k_norm(key).to(value.dtype), value]


def _rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=-1)
    return (heads * cos + torch.cat([-second, first], dim=-1) * sin).to(heads.dtype)


@compilable
def _after_attention(layer: Any, hidden: Tensor, attended: Tensor) -> Tensor:
    hidden = hidden + layer.self_attn.o_proj(attended)
    return hidden + layer.mlp(rms_norm(layer.post_attention_layernorm, hidden))


@compilable
def _final_norm(norm: Any, hidden: Tensor) -> Tensor:
    return rms_norm(norm, hidden)


def rms_norm(norm: Any, hidden: Tensor) -> Tensor:
    """`norm(hidden)`, in fewer passes over memory when training on a CPU. Otherwise the module runs, with its hooks."""
    if hidden.device.type != "cpu" or not torch.is_grad_enabled() or torch.compiler.is_compiling():
        return norm(hidden)
    return _RmsNorm.apply(hidden, norm.weight, norm.variance_epsilon)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = torch.rsqrt(torch.linalg.vector_norm(hidden, dim=1, keepdim=True).square() / len(weight) + epsilon)
        unit = hidden * scale
        context.save_for_backward(unit, scale, weight)
        return unit * weight

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        unit, scale, weight = context.saved_tensors
        products = gradient * unit
        for_weight, along_row = products.sum(dim=0), products @ weight / len(weight)
        # A row's length changes nothing, so the part of the gradient along the row is taken out.
        for_hidden = torch.mul(gradient, weight, out=products).addcmul_(unit, along_row[:, None], value=-1)
        return for_hidden.mul_(scale), for_weight, None
