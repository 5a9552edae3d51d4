"""Pretraining objectives: what a model is asked to predict from its hidden states."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from repbench.io.timelines import Layout, Timeline
from repbench.model.batching import Batch
from repbench.model.token_loss import summed_cross_entropy

TOKEN_TERM = "token"


class Objective(nn.Module, ABC):
    """A loss of one or more terms. Training minimizes the sum of their means, each over its own targets.

    Any heads that it creates are trained and saved with the model. `model` is the `EventModel` that holds it.
    """

    terms: tuple[str, ...]

    def __init__(self, layout: Layout, hidden_size: int) -> None:
        super().__init__()

    def prepare(self, batch: Batch, rests: Sequence[Timeline]) -> Any:
        """Work out `batch.prepared` on the host, once. `rests` hold what follows each sequence in its admission."""

    @abstractmethod
    def forward(self, model: Any, hidden: Tensor, batch: Batch) -> Tensor:
        """Each term, summed over its targets. `hidden` has the final state of every row."""

    @abstractmethod
    def target_counts(self, model: Any, batch: Batch) -> Tensor:
        """How many targets each term has."""


class NextToken(Objective):
    """Cross-entropy on the next token, and the value encoder's own loss on that token's value.

    With a row for each timestamp, every token of the next timestamp is a next token.
    """

    terms = (TOKEN_TERM, "value")

    def forward(self, model: Any, hidden: Tensor, batch: Batch) -> Tensor:
        before = hidden.index_select(0, batch.rows_before_targets)
        tokens, values = batch.tokens[batch.targets], batch.values[batch.targets]
        head = model.backbone.stock.get_output_embeddings().weight
        token_loss = summed_cross_entropy(before, head, *model.encoder.targets(tokens, values))
        return torch.stack([token_loss, model.encoder.value_loss(before, tokens, values)])

    def target_counts(self, model: Any, batch: Batch) -> Tensor:
        tokens, values = batch.tokens[batch.targets], batch.values[batch.targets]
        return torch.stack([tokens.new_full((), len(tokens)), model.encoder.has_value_loss(tokens, values).sum()])
