"""The levels of a hierarchical model. Each turns padded sequences into one vector each, and ignores the padding."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

HEADS, FEED_FORWARD, DROPOUT, NORM_EPSILON = 8, 2048, 0.2, 1e-6


def _first(states: Tensor, mask: Tensor) -> Tensor:
    return states[:, 0]


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(~mask[..., None], 0).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def _max(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)


POOLINGS: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], ...]] = {
    "first": (_first,),
    "mean": (_mean,),
    "max": (_max,),
    "mean_max": (_mean, _max),
}


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    """Vaswani et al.'s positions: sines in the even places, and cosines in the odd ones."""
    frequencies = 10_000 ** (-torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


def glorot(layer: nn.Linear) -> nn.Linear:
    """Initialize as the paper's Keras does. With torch's smaller weights, little reaches the output at first."""
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class BertLevel(nn.Module):
    """A BERT's pooled output."""

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert = bert

    def embed(self, tokens: Tensor) -> Tensor:
        return self.bert.get_input_embeddings()(tokens)

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        return self.bert(inputs_embeds=embeddings, attention_mask=mask).pooler_output


class TransformerLevel(nn.Module):
    """Transformer layers, then pooling and a dense layer."""

    def __init__(self, width: int, layers: int, pooling: str, positions: bool) -> None:
        super().__init__()
        self.poolings, self.positions = POOLINGS[pooling], positions
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, HEADS, FEED_FORWARD, DROPOUT, layer_norm_eps=NORM_EPSILON, batch_first=True
            )
            for _ in range(layers)
        )
        self.dense = glorot(nn.Linear(len(self.poolings) * width, width))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        if self.positions:
            states = states + sinusoids(states.shape[1], states.shape[2], states.device)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~mask)
        return self.dense(torch.cat([pool(states, mask) for pool in self.poolings], dim=1)).tanh()


class LstmLevel(nn.Module):
    """A BiLSTM, pooled by attention to a learnt context. Its output has twice `hidden` places."""

    def __init__(self, width: int, hidden: int, attention: int, input_dropout: float = 0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(input_dropout)
        self.forwards, self.backwards = (nn.LSTM(width, hidden, batch_first=True) for _ in range(2))
        for lstm in (self.forwards, self.backwards):
            # The paper's LSTM has one bias.
            nn.init.zeros_(lstm.get_parameter("bias_hh_l0")).requires_grad_(False)
        self.score = nn.Sequential(nn.Linear(2 * hidden, attention), nn.Tanh(), nn.Linear(attention, 1, bias=False))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        # Each row is reversed within its own length, so that padding comes last in both directions.
        mirror = (mask.sum(dim=1, keepdim=True) - 1 - torch.arange(mask.shape[1], device=mask.device)) % mask.shape[1]

        def mirrored(rows: Tensor) -> Tensor:
            return rows.gather(1, mirror[..., None].expand_as(rows))

        # Autocast would run cuDNN's LSTM in float16, whose gradients underflow.
        with torch.autocast(states.device.type, enabled=False):
            states = self.dropout(states.float())
            both = torch.cat([self.forwards(states)[0], mirrored(self.backwards(mirrored(states))[0])], dim=2)
            weights = self.score(both).masked_fill(~mask[..., None], -torch.inf).softmax(dim=1)
            return (weights * both).sum(dim=1)


class WordVectorLevel(nn.Module):
    """Frozen word vectors under an LSTM level. `rows` gives the vector of each word's number."""

    def __init__(self, vectors: Tensor, rows: Tensor, level: LstmLevel) -> None:
        super().__init__()
        self.vectors, self.level = nn.Embedding.from_pretrained(vectors, freeze=True), level
        # Not saved: a checkpoint lists its words, and they are numbered anew in each corpus.
        self.rows: Tensor
        self.register_buffer("rows", rows, persistent=False)

    def embed(self, words: Tensor) -> Tensor:
        return self.vectors(self.rows[words])

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        return self.level(embeddings, mask)
