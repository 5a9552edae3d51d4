"""Value encoders: how a number enters the model, and how predicting it is scored."""

import importlib

import torch
from torch import Tensor, nn

from repbench.errors import RepbenchError
from repbench.io.timelines import Layout
from repbench.model.batching import Batch

INITIAL_SPREAD = 0.02


class Discrete(nn.Module):
    """A bin is a token like any other."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__()
        self.layout = layout

    def is_value(self, tokens: Tensor) -> Tensor:
        first = self.layout.first_value_token
        return (tokens >= first) & (tokens < first + self.layout.value_tokens)

    def inputs(self, table: nn.Module, batch: Batch) -> Tensor:
        """What the backbone reads. Most encoders need only change `embed`."""
        return self.embed(table(batch.tokens), batch.tokens, batch.values)

    def embed(self, embeddings: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        return embeddings

    def targets(self, tokens: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """For each position, the tokens that count as right, and their weights."""
        return tokens[:, None], torch.ones_like(values)[:, None]

    def has_value_loss(self, tokens: Tensor, values: Tensor) -> Tensor:
        return torch.zeros_like(tokens, dtype=torch.bool)

    def value_loss(self, hidden: Tensor, tokens: Tensor, values: Tensor) -> Tensor:
        """A sum over tokens. `hidden` holds the state just before each."""
        return values.new_zeros(())


class Soft(Discrete):
    """A value is a mix of its bin and the one below, both as an input and as a target."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.bins = nn.Embedding(layout.value_tokens, hidden_size)
        nn.init.normal_(self.bins.weight, std=INITIAL_SPREAD)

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


class XVal(Discrete):
    """The embedding of [NUM] is scaled by the z-score, which a head predicts. Without a z-score neither happens."""

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__(layout, hidden_size)
        self.head = nn.Linear(hidden_size, 1)
        nn.init.normal_(self.head.weight, std=INITIAL_SPREAD)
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
        nn.init.normal_(self.directions.weight, std=INITIAL_SPREAD)

    def inputs(self, table: nn.Module, batch: Batch) -> Tensor:
        own = self.directions(batch.previous_tokens) * self.is_value(batch.tokens)[:, None]
        return self.embed(table(batch.tokens) + own, batch.tokens, batch.values)


ENCODERS: dict[str, type[Discrete]] = {
    "discrete": Discrete,
    "soft": Soft,
    "xval": XVal,
    "xval_affine": AffineXVal,
    "xval_by_code": XValByCode,
}


def encoder_class(name: str, layout: Layout) -> type[Discrete]:
    """By its name in `ENCODERS`, or by an import path."""
    if name in ENCODERS:
        return FusedSoft if name == "soft" and not layout.value_tokens else ENCODERS[name]
    module, _, attribute = name.partition(":")
    try:
        found = getattr(importlib.import_module(module), attribute, None)
    except ImportError as error:
        raise RepbenchError(
            f"The encoder {name} can't be imported: {error}. Install that, or put its folder on PYTHONPATH."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Discrete)):
        raise RepbenchError(f"The encoder {name} is no subclass of {__name__}.Discrete. Check its name and its base.")
    return found
