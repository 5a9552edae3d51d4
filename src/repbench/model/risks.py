"""Estimate risks from sampled futures, by summing each outcome's probability at every token until it has happened.

The sum has the same mean as counting the futures in which it happens, and needs far fewer of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from repbench.io.timelines import SPECIAL_TOKENS, Layout
from repbench.model.generation import Futures, sample


class Gaps:
    """The time tokens, each with equally likely lengths in minutes, in ascending order. An arm may have none."""

    def __init__(self, minutes: Sequence[Sequence[float]], device: torch.device) -> None:
        self.minutes = torch.tensor(minutes or [[0.0]], dtype=torch.float32, device=device)[: len(minutes)]
        self.tokens = torch.arange(len(minutes), device=device) + len(SPECIAL_TOKENS)

    def draw(self, tokens: Tensor, generator: torch.Generator) -> Tensor:
        """The minutes that each token stands for, which are 0 unless it is a time token."""
        ranks = torch.randint(self.minutes.shape[1], tokens.shape, generator=generator, device=tokens.device)
        return ((tokens == self.tokens[:, None]) * self.minutes[:, ranks]).sum(dim=0)

    def chance_of_passing(self, probabilities: Tensor, minutes: Tensor) -> Tensor:
        """For each row and each column of `minutes`, the probability that the next token is a longer gap."""
        shorter = torch.searchsorted(self.minutes, minutes.flatten().repeat(len(self.tokens), 1), right=True)
        shares = 1 - shorter.unflatten(1, minutes.shape) / self.minutes.shape[1]
        return (shares * probabilities[:, self.tokens].T[..., None]).sum(dim=0)


@dataclass(frozen=True)
class OutcomeTokens:
    """How tokens express some outcomes, each of which has a column."""

    layout: Layout
    by_token: Tensor  # The probability that a token is the outcome.
    # The same by the token before, for each shared bin and, in a last column, for a token that is no bin.
    by_code_and_bin: Tensor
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
    risks = (outcomes.is_duration & (minutes_left < 0)).float()
    # The probability that the outcome is not yet settled, as a token may or may not be the outcome.
    is_open = 1 - risks
    first_bin, no_bin = outcomes.layout.first_value_token, outcomes.layout.value_tokens
    for _ in range(max_tokens):
        rows, probabilities = futures.rows, futures.probabilities
        by_bin, of_bins = outcomes.by_code_and_bin[previous[rows]], probabilities[:, first_bin : first_bin + no_bin]
        of_bins = torch.cat([of_bins, 1 - of_bins.sum(dim=1, keepdim=True)], dim=1)
        chance = probabilities @ outcomes.by_token + (of_bins[..., None] * by_bin).sum(dim=1)
        chance += outcomes.is_duration * outcomes.gaps.chance_of_passing(probabilities, minutes_left[rows])
        risks[rows] += is_open[rows] * chance

        tokens = sample(probabilities, generator)
        bins = torch.where(tokens < first_bin, no_bin, tokens - first_bin).clamp(max=no_bin)
        happened = (outcomes.by_token[tokens] + outcomes.by_code_and_bin[previous[rows], bins]).clamp(max=1)
        minutes_left[rows] -= outcomes.gaps.draw(tokens, generator)[:, None]
        is_open[rows] *= (1 - happened) * (minutes_left[rows] >= 0) * ~outcomes.is_end[tokens, None]
        previous[rows] = tokens
        if not (goes_on := is_open[rows].any(dim=1)).any():
            break
        futures.advance(tokens, goes_on)
    return Risks(*(each.unflatten(0, (-1, futures.count)).mean(dim=1) for each in (risks, is_open)))
