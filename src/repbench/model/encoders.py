"""Value encoders: how a number enters the model, and how predicting it is scored.

Each derives from `Discrete`. Those that an arm can name are listed in `config.components.ENCODERS`.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from repbench.io.timelines import Layout, Timeline
from repbench.model.batching import Batch
from repbench.model.measurements import fused_bin_numbers
from repbench.training.device import to_device

INIT_STD = 0.02


class Discrete(nn.Module):
    """A bin is a token like any other. This is the base of all encoders, with the methods that they may override."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__()
        self.layout = layout

    def is_value(self, tokens: Tensor) -> Tensor:
        """Whether each token is a shared bin or [NUM]."""
        first = self.layout.first_value_token
        return (tokens >= first) & (tokens < first + self.layout.value_tokens)

    def inputs(self, table: nn.Module, batch: Batch) -> Tensor:
        """The backbone's input for each token, given its embedding table. Most encoders need only change `embed`."""
        return self.embed(table(batch.tokens), batch.tokens, batch.values)

    def embed(self, embeddings: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        """Put each token's value into its embedding."""
        return embeddings

    def targets(self, tokens: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """For each position, the tokens that count as right, and their weights."""
        return tokens[:, None], torch.ones_like(values)[:, None]

    def has_value_loss(self, tokens: Tensor, values: Tensor) -> Tensor:
        """Whether each token counts in `value_loss`."""
        return torch.zeros_like(tokens, dtype=torch.bool)

    def value_loss(self, hidden: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        """The loss of predicting the values, summed over tokens. `hidden` holds the state just before each."""
        return values.new_zeros(())


class Soft(Discrete):
    """A value is a mix of its bin and the one below, both as an input and as a target."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.bins = nn.Embedding(layout.value_tokens, hidden_size)
        nn.init.normal_(self.bins.weight, std=INIT_STD)

    def targets(self, tokens: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's pair of the token below and itself, with their weights."""
        is_bin = self.is_value(tokens)
        below = torch.where(is_bin & (tokens > self.layout.first_value_token), tokens - 1, tokens)
        weight = torch.where(is_bin, values, 1.0)
        return torch.stack([below, tokens], dim=1), torch.stack([1 - weight, weight], dim=1)

    def embed(self, embeddings: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        pairs, weights = self.targets(tokens, values)
        bins = (pairs - self.layout.first_value_token).clamp(0, self.layout.value_tokens - 1)
        mixed = (self.bins(bins) * weights[..., None]).sum(dim=1)
        return torch.where(self.is_value(tokens)[:, None], mixed, embeddings)


class FusedSoft(Discrete):
    """A value is a mix of its fused token and the one before, which is the same code's next lower bin."""

    def targets(self, tokens: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        weight = values.nan_to_num(1.0)
        below = torch.where(weight < 1, tokens - 1, tokens)
        return torch.stack([below, tokens], dim=1), torch.stack([1 - weight, weight], dim=1)

    def inputs(self, table: nn.Module, batch: Batch) -> Tensor:
        pairs, weights = self.targets(batch.tokens, batch.values)
        return (table(pairs) * weights[..., None]).sum(dim=1)


class PiecewiseLinear(FusedSoft):
    """A value is its code's embedding, plus that of each bin below it, plus its share of its own bin's."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.bin_numbers = fused_bin_numbers(layout)

    def inputs(self, table: nn.Module, batch: Batch) -> Tensor:
        # A code's fused bins follow its own token, so each value's embeddings are a run that ends at its token.
        tokens = Timeline.join(batch.sequences).tokens
        lengths = self.bin_numbers[tokens] + 1
        ends = lengths.cumsum()
        members = np.arange(ends[-1]) + (tokens + 1 - ends).repeat(lengths)
        runs, starts, own = (
            to_device(torch.from_numpy(each), batch.tokens.device) for each in (members, ends - lengths, ends - 1)
        )
        weights = torch.ones_like(runs, dtype=torch.float32).index_put((own,), batch.values.nan_to_num(1.0))
        return embedding_bag(runs, table.get_parameter("weight"), starts, mode="sum", per_sample_weights=weights)


def soft_encoder(layout: Layout, hidden_size: int) -> Discrete:
    """Soft bins of the kind that the vocabulary has: shared, or fused with their codes."""
    return (Soft if layout.value_tokens else FusedSoft)(layout, hidden_size)


class XVal(Discrete):
    """The embedding of [NUM] is scaled by the z-score, which a head predicts. Without a z-score neither happens."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.head = nn.Linear(hidden_size, 1)
        nn.init.normal_(self.head.weight, std=INIT_STD)
        nn.init.zeros_(self.head.bias)

    def has_value_loss(self, tokens: Tensor, values: Tensor) -> Tensor:
        return self.is_value(tokens) & ~values.isnan()

    def embed(self, embeddings: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        return embeddings * torch.where(self.has_value_loss(tokens, values), values, 1.0)[:, None]

    def value_loss(self, hidden: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        errors = self.head(hidden)[:, 0].float() - values.nan_to_num()
        return (errors.square() * self.has_value_loss(tokens, values)).sum()


class AffineXVal(XVal):
    """xVal with a learned offset, so that a value at the median is not a zero vector."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.offset = nn.Parameter(torch.zeros(hidden_size))

    def embed(self, embeddings: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        return super().embed(embeddings, tokens, values) + self.has_value_loss(tokens, values)[:, None] * self.offset


class XValByCode(AffineXVal):
    """Affine xVal in which each code adds a direction of its own to that of [NUM]."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.directions = nn.Embedding(layout.vocab_size, hidden_size)
        nn.init.normal_(self.directions.weight, std=INIT_STD)

    def inputs(self, table: nn.Module, batch: Batch) -> Tensor:
        direction = self.directions(batch.previous_tokens) * self.is_value(batch.tokens)[:, None]
        return self.embed(table(batch.tokens) + direction, batch.tokens, batch.values)


class Direction(Discrete):
    """An event is one token: its code's embedding, plus the code's own direction times the value's normal score."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.directions = nn.Embedding(layout.vocab_size, hidden_size)
        nn.init.normal_(self.directions.weight, std=INIT_STD)

    def embed(self, embeddings: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        return torch.addcmul(embeddings, self.directions(tokens), values.nan_to_num()[:, None])

    def has_value_loss(self, tokens: Tensor, values: Tensor) -> Tensor:
        return ~values.isnan()

    def value_loss(self, hidden: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        """The same direction reads the next value off the state, as a tied embedding reads the next code."""
        errors = (hidden * self.directions(tokens)).sum(dim=1) - values.nan_to_num()
        return (errors.square() * self.has_value_loss(tokens, values)).sum()
