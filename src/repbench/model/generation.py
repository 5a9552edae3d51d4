"""Continue timelines a token at a time, with several futures of each that share the cache of its past.

A token attends to the first one and to the latest that fit the context with it, as in the windows of pretraining.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

from repbench.config.time_encodings import TIME_ENCODINGS
from repbench.io.timelines import CONTINUE, PAD, START, Timeline
from repbench.model.attention import attend
from repbench.model.network import EventModel
from repbench.model.settings import Architecture

CACHE_BYTES = {"cpu": 1 << 29, "cuda": 1 << 33}
MAX_FUTURES_PER_BATCH = {"cpu": 1 << 10, "cuda": 1 << 13}
# Dropping the finished futures copies the cache, so it waits until only this share of them goes on.
COMPACT_BELOW = 0.8
NEVER_NEXT = [PAD, START, CONTINUE]


def why_cannot_generate(architecture: Architecture) -> str | None:
    if architecture.objective not in ("next_token", "both"):
        return "it was not trained to predict the next token"
    if architecture.positions != "events":
        return "it reads a whole timestamp at once, and predicts no order of tokens"
    if architecture.encoder not in ("discrete", "blind"):
        return "it reads a number beside each token, and predicts no distribution of that number"
    if TIME_ENCODINGS[architecture.time].positions:
        return "its positions follow the clock, which it does not predict"
    return None


def batches_of_pasts(model: EventModel, lengths: np.ndarray, futures: int, max_tokens: int) -> Iterator[np.ndarray]:
    """Split timelines into batches whose caches fit in memory. Those of like length go together."""
    shape, device = model.architecture, next(model.parameters()).device.type
    cached_tokens = shape.context + futures * min(max_tokens, shape.context)
    fitting = CACHE_BYTES[device] // (cached_tokens * shape.layers * shape.heads * shape.head_size * 2 * 4)
    size = max(1, min(fitting, MAX_FUTURES_PER_BATCH[device] // futures))
    yield from np.split(np.argsort(lengths, kind="stable"), range(size, len(lengths), size))


def sample(probabilities: Tensor, generator: torch.Generator) -> Tensor:
    """A token for each row. torch.multinomial draws a number for every token, and this one for every row."""
    cumulative = probabilities.cumsum(dim=1)
    drawn = torch.rand(len(cumulative), 1, generator=generator, device=cumulative.device) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, drawn, right=True)[:, 0].clamp(max=cumulative.shape[1] - 1)


class Futures:
    """`count` futures of each past. Future `f` of past `p` has the number `p * count + f`.

    `rows` are the numbers of those still in the batch, and `probabilities` has the next token's for each of them.
    """

    @torch.no_grad()
    def __init__(self, model: EventModel, pasts: Sequence[Timeline], count: int, max_tokens: int) -> None:
        self.model, self.count, self.steps = model, count, 0
        shape, device = model.architecture, next(model.parameters()).device
        batch = model.batch(pasts, device)
        self.lengths = torch.tensor(batch.boundaries.lengths, device=device)
        # By layer: keys and values, as (pasts, heads, tokens, head size).
        self.past: list[list[Tensor]] = []

        def attend_and_keep(_: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            split = (list(each.split(batch.boundaries.lengths)) for each in (key, value))
            self.past.append([pad_sequence(each, batch_first=True).transpose(1, 2).contiguous() for each in split])
            return attend(query, key, value, batch.boundaries)

        last = batch.boundaries.offsets[1:] - 1
        hidden = model.backbone.run(self._embedded(batch.tokens), batch.positions, attend_and_keep, last)
        self.first_keys = [keys[:, :, 0].clone() for keys, _ in self.past]
        self.rows = torch.arange(len(pasts) * count, device=device)
        # Each future's own keys and values, in a ring. Slot 0 stands for its whole past, and its key stays zero.
        self.ring_size = min(max_tokens, shape.context - 1)
        self.own = hidden.new_empty(shape.layers, 2, len(self.rows), shape.heads, 1 + self.ring_size, shape.head_size)
        self.own[:, 0, :, :, 0] = 0
        self.probabilities = self._next_token(hidden).repeat_interleave(count, dim=0)

    @torch.no_grad()
    def advance(self, tokens: Tensor, goes_on: Tensor) -> None:
        """Append a token to each of `rows`. Those that need not go on leave the batch, now or later."""
        if goes_on.sum() <= COMPACT_BELOW * len(goes_on):
            kept, used = goes_on.nonzero()[:, 0], slice(1 + min(self.steps, self.ring_size))
            self.own[:, :, : len(kept), :, used] = self.own[:, :, kept, :, used]
            self.rows, tokens, self.own = self.rows[kept], tokens[kept], self.own[:, :, : len(kept)]
        positions = self.lengths + self.steps
        self._slide_window(positions)
        hidden = self.model.backbone.run(self._embedded(tokens), positions[self.rows // self.count], self._attend)
        self.probabilities = self._next_token(hidden)
        self.steps += 1

    def _embedded(self, tokens: Tensor) -> Tensor:
        return self.model.backbone.stock.get_input_embeddings()(tokens)

    def _next_token(self, hidden: Tensor) -> Tensor:
        logits = self.model.backbone.stock.get_output_embeddings()(hidden)
        logits[:, NEVER_NEXT] = -math.inf
        return logits.softmax(dim=1)

    def _slide_window(self, positions: Tensor) -> None:
        """Hide the tokens of each past that no longer fit, and move its first token up to just before the rest."""
        hidden_tokens = (positions + 1 - self.model.architecture.context).clamp(min=0)
        if self.steps + 2 >= self.model.architecture.context:
            self.past = [[each[:, :, :1] for each in layer] for layer in self.past]
        for first, (keys, _) in zip(self.first_keys, self.past, strict=True):
            keys[:, :, 0] = self.model.backbone.moved(first, hidden_tokens)
        places = torch.arange(self.past[0][0].shape[2], device=positions.device)
        is_seen = (places == 0) | ((places > hidden_tokens[:, None]) & (places < self.lengths[:, None]))
        self.past_mask = is_seen.float().log()[:, None, None]

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attend to the past for all its futures in one product, and enter the result as one more cached token."""
        past_keys, past_values = self.past[layer]
        pasts, futures = self.rows // self.count, self.rows % self.count
        queries = query.new_zeros(len(past_keys), query.shape[1], self.count, query.shape[2])
        queries[pasts, :, futures] = query * query.shape[2] ** -0.5
        logits = (queries @ past_keys.mT).add_(self.past_mask)
        largest = logits.amax(dim=3, keepdim=True)
        # A softmax by hand, since its denominator is needed too, and in place.
        weights = logits.sub_(largest).exp_()
        total = weights.sum(dim=3, keepdim=True)
        past_value, past_logit = weights @ past_values / total, largest + total.log()

        keys, values = self.own[layer, :, :, :, : 1 + min(self.steps + 1, self.ring_size)]
        slot = 1 + self.steps % self.ring_size
        keys[:, :, slot], values[:, :, slot], values[:, :, 0] = key, value, past_value[pasts, :, futures]
        bias = query.new_zeros(*query.shape[:2], 1, keys.shape[2])
        bias[:, :, 0, :1] = past_logit[pasts, :, futures]
        return scaled_dot_product_attention(query[:, :, None], keys, values, bias)[:, :, 0]
