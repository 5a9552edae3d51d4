"""Estimate risks from sampled futures, by summing each outcome's probability at every token until it has happened.

The sum has the same mean as counting the futures in which it happens, and needs far fewer of them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from repbench.config.time_encodings import MINUTE, TIME_ENCODINGS
from repbench.io.timelines import SPECIAL_TOKENS, Layout
from repbench.model.generation import Futures, sample


class Gaps(NamedTuple):
    """The time tokens, each as a range of minutes over which its gap is uniform on a log scale."""

    log_shortest: Tensor
    log_longest: Tensor

    @classmethod
    def of(cls, time_encoding: str, device: torch.device) -> Self:
        edges = torch.tensor([gap / MINUTE for gap in TIME_ENCODINGS[time_encoding].gaps.values()], device=device)
        return cls(edges.log(), torch.cat([edges[1:], 2 * edges[-1:]]).log())

    @property
    def tokens(self) -> slice:
        return slice(len(SPECIAL_TOKENS), len(SPECIAL_TOKENS) + len(self.log_shortest))

    def draw(self, tokens: Tensor, generator: torch.Generator) -> Tensor:
        """The minutes that each token stands for, which are 0 unless it is a time token."""
        is_gap = tokens[:, None] == torch.arange(self.tokens.start, self.tokens.stop, device=tokens.device)
        shares = torch.rand(len(tokens), 1, generator=generator, device=tokens.device)
        return (is_gap * torch.lerp(self.log_shortest, self.log_longest, shares).exp()).sum(dim=1)

    def chance_of_passing(self, probabilities: Tensor, minutes: Tensor) -> Tensor:
        """For each row and each column of `minutes`, the probability that the next token is a longer gap."""
        above = self.log_longest - minutes.clamp(min=1e-6).log()[..., None]
        shares = (above / (self.log_longest - self.log_shortest)).clamp(0, 1)
        return (shares * probabilities[:, None, self.tokens]).sum(dim=2)


@dataclass(frozen=True)
class OutcomeTokens:
    """How tokens express some outcomes, each of which has a column."""

    layout: Layout
    by_token: Tensor  # The probability that a token is the outcome.
    by_code_and_bin: Tensor  # The same for a shared bin, by the token before it.
    is_duration: Tensor  # Whether the outcome is that its deadline passes, in place of any token.
    is_end: Tensor  # For each token, whether the admission ends with it.
    gaps: Gaps


class Risks(NamedTuple):
    """A row for each past and a column for each outcome."""

    risks: Tensor
    unfinished: Tensor  # The share of futures that were cut off before the outcome was settled.


@torch.no_grad()
def summed_risks(
    futures: Futures,
    outcomes: OutcomeTokens,
    last_tokens: Tensor,
    deadlines: Tensor,
    max_tokens: int,
    generator: torch.Generator,
) -> Risks:
    """`deadlines` has the minutes in which each outcome can happen after each past, whose last tokens are given."""
    previous, minutes_left = (each.repeat_interleave(futures.count, dim=0) for each in (last_tokens, deadlines))
    # `is_open` is the probability that the outcome is not yet settled, as a token may or may not be the outcome.
    risks, is_open = torch.zeros_like(minutes_left), torch.ones_like(minutes_left)
    bins = slice(outcomes.layout.first_value_token, outcomes.layout.first_code_token)
    for _ in range(max_tokens):
        rows, probabilities = futures.rows, futures.probabilities
        by_bin, tokens = outcomes.by_code_and_bin[previous[rows]], sample(probabilities, generator)
        chance = probabilities @ outcomes.by_token + (probabilities[:, bins, None] * by_bin).sum(dim=1)
        chance += outcomes.is_duration * outcomes.gaps.chance_of_passing(probabilities, minutes_left[rows])
        risks[rows] += is_open[rows] * chance

        is_bin = tokens[:, None] == torch.arange(bins.start, bins.stop, device=tokens.device)
        happened = outcomes.by_token[tokens] + (is_bin[..., None] * by_bin).sum(dim=1)
        minutes_left[rows] -= outcomes.gaps.draw(tokens, generator)[:, None]
        is_open[rows] *= (1 - happened) * (minutes_left[rows] >= 0) * ~outcomes.is_end[tokens, None]
        previous[rows] = tokens
        if not (goes_on := is_open[rows].any(dim=1)).any():
            break
        futures.advance(tokens, goes_on)
    return Risks(*(each.unflatten(0, (-1, futures.count)).mean(dim=1) for each in (risks, is_open)))
