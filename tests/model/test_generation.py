"""Sampled futures against stock transformers, and risks against a chain whose answer is known."""

import math

import numpy as np
import pytest
import torch

from helpers.models import BINNED, CPU, small_model, timeline
from repbench.config.arms import Tokenization
from repbench.io.timelines import END, Layout
from repbench.model.generation import NEVER_NEXT, Futures, sample, why_cannot_generate
from repbench.model.network import initial_model
from repbench.model.risks import Gaps, OutcomeTokens, summed_risks
from repbench.model.settings import Architecture
from repbench.tokens.gaps import even_gaps

PASTS = [timeline([0] * length, seed) for seed, length in enumerate((9, 2, 12))]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def follow(model, steps, read):
    """Check every step of four futures of each past against the stock model on what `read` keeps of its tokens."""
    futures, generator = Futures(model, PASTS, 4, steps), seeded()
    sequences = [past.tokens.tolist() for past in PASTS for _ in range(4)]
    for step in range(steps):
        for row, ours in zip(futures.rows.tolist(), futures.probabilities, strict=True):
            logits = model.backbone.stock(torch.tensor([read(sequences[row])])).logits[0, -1].detach()
            logits[NEVER_NEXT] = -math.inf
            torch.testing.assert_close(ours, logits.softmax(dim=0), atol=1e-4, rtol=1e-3)
        tokens = sample(futures.probabilities, generator)
        for row, token in zip(futures.rows.tolist(), tokens.tolist(), strict=True):
            sequences[row].append(token)
        # One more future ends at each step, so the batch shrinks several times.
        futures.advance(tokens, (futures.rows * 5 % 12) >= min(step, 9))
    return futures


@pytest.mark.parametrize("backbone", ["llama", "qwen3"])
def test_every_futures_next_token_is_that_of_stock_transformers(backbone):
    assert len(follow(small_model(backbone=backbone), 12, lambda tokens: tokens).rows) == 3


def test_past_the_context_a_token_reads_the_first_and_the_latest():
    # With one layer, no cached key remembers a token that has left the window.
    model = initial_model(Architecture(24, 32, layers=1, heads=2, head_size=8, context=12), BINNED, seed=0)
    for weight in (each for each in model.parameters() if each.ndim == 2):
        torch.nn.init.normal_(weight, std=0.3)
    follow(model, 30, lambda tokens: tokens[:1] + tokens[1:][-11:])


def test_tokens_are_drawn_as_often_as_their_probability():
    drawn = sample(torch.tensor([[0, 0.1, 0, 0.6, 0.3, 0]]).expand(20_000, -1), seeded())
    assert (drawn.bincount(minlength=6) / 20_000).tolist() == pytest.approx([0, 0.1, 0, 0.6, 0.3, 0], abs=0.01)
    assert set(drawn.tolist()) == {1, 3, 4}


# After the special tokens and 13 time tokens: two shared bins, then a lab, a drug and a death.
LAYOUT = Layout(23, 18, 2)
HOURS_2_TO_6, LOW, HIGH, LAB, DRUG, DIED = 8, *range(18, 23)


class Chain:
    """Futures whose next token depends only on the last."""

    def __init__(self, usual, count):
        self.table = torch.zeros(23, 23)
        self.table[:, list(usual)] = torch.tensor(list(usual.values()))
        self.table[LAB] = 0
        self.table[LAB, [LOW, HIGH]] = torch.tensor([0.8, 0.2])
        self.count, self.rows = count, torch.arange(count)
        self.probabilities = self.table[[DRUG] * count]

    def advance(self, tokens, goes_on):
        self.rows, self.probabilities = self.rows[goes_on], self.table[tokens[goes_on]]


def outcomes_of(layout=LAYOUT):
    """Death; the drug; a lab in the high bin, half of whose values count; and that the deadline passes."""
    by_token, by_bin = torch.zeros(layout.vocab_size, 4), torch.zeros(layout.vocab_size, layout.value_tokens + 1, 4)
    by_token[DIED, 0], by_token[DRUG, 1], by_bin[LAB, 1, 2] = 1, 1, 0.5
    is_end = torch.isin(torch.arange(layout.vocab_size), torch.tensor([END, DIED]))
    return OutcomeTokens(layout, by_token, by_bin, torch.arange(4) == 3, is_end, Gaps(even_gaps(Tokenization()), CPU))


def risks_of(futures, deadlines=(math.inf,) * 4, max_tokens=1000, pasts=1, seed=0):
    last, minutes = torch.tensor([DRUG] * pasts), torch.tensor([deadlines] * pasts)
    return summed_risks(futures, outcomes_of(), last, minutes, max_tokens, seeded(seed))


def test_the_summed_risks_are_those_of_the_chain():
    usual = {DIED: 0.02, END: 0.18, DRUG: 0.1, LAB: 0.5, HOURS_2_TO_6: 0.2}
    # Each outcome races the two ends, which have 0.2 together. A lab counts with 0.5 x 0.2 x 0.5.
    found = risks_of(Chain(usual, 20_000)).risks[0].tolist()
    assert found == pytest.approx([0.02 / 0.2, 0.1 / 0.3, 0.05 / 0.25, 0], abs=0.006)


def test_a_deadline_ends_an_outcome_or_is_the_outcome():
    usual = {DIED: 0.1, END: 0.4, HOURS_2_TO_6: 0.5}
    # Any gap passes an hour. The first passes 200 minutes with a chance of `longer`, and the second always does.
    longer = round(50 * math.log(360 / 200) / math.log(360 / 120)) / 50  # Of 50 lengths.
    found = risks_of(Chain(usual, 20_000), deadlines=(60.0, 60, 60, 200)).risks[0].tolist()
    assert found == pytest.approx([0.1, 0, 0, 0.5 * (longer + (1 - longer) * 0.5)], abs=0.004)


def test_a_stay_that_is_long_already_is_certain():
    assert risks_of(Chain({END: 1.0}, 3), deadlines=(60.0, 60, 60, -60)).risks[0].tolist() == [0, 0, 0, 1]


def test_futures_that_are_cut_off_are_counted():
    unfinished = risks_of(Chain({END: 0.5, LOW: 0.5}, 20_000), max_tokens=2).unfinished[0]
    assert unfinished.tolist() == pytest.approx([0.25] * 4, abs=0.01)


def count_deaths(futures, generator):
    died, is_open = torch.zeros(2, len(futures.rows), dtype=torch.bool)
    is_open[:] = True
    while is_open.any():
        tokens, rows = sample(futures.probabilities, generator), futures.rows
        died[rows] |= is_open[rows] & (tokens == DIED)
        is_open[rows] &= (tokens != DIED) & (tokens != END)
        if is_open.any():
            futures.advance(tokens, is_open[rows])
    return died.float()


def test_ten_summed_futures_are_as_close_as_a_hundred_counted_for_a_rare_outcome():
    usual, generator = {DIED: 0.004, END: 0.196, DRUG: 0.8}, seeded()
    summed = [risks_of(Chain(usual, 10), seed=seed).risks[0, 0].item() for seed in range(100)]
    counted = count_deaths(Chain(usual, 10_000), generator).view(100, 100).mean(dim=1).tolist()
    assert (np.mean(summed), np.mean(counted)) == pytest.approx((0.02, 0.02), abs=0.004)
    assert np.std(summed) < np.std(counted)


def test_summing_agrees_with_counting_on_a_llama():
    model = small_model(LAYOUT, time="tokens")
    summed = risks_of(Futures(model, PASTS, 10_000, 1000), pasts=3).risks[:, 0]
    counted = count_deaths(Futures(model, PASTS, 10_000, 1000), seeded(1)).view(3, -1).mean(dim=1)
    assert 0.1 < counted.min() < counted.max() < 0.9
    assert summed.tolist() == pytest.approx(counted.tolist(), abs=0.03)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"objective": "forecast"}, "not trained to predict the next token"),
        ({"positions": "timestamps"}, "a whole timestamp"),
        ({"encoder": "xval"}, "no distribution"),
        ({"time": "rope"}, "follow the clock"),
    ],
)
def test_an_arm_that_cannot_generate_says_why(changes, reason):
    assert reason in why_cannot_generate(Architecture(8, 8, 1, 1, 8, 16, **changes))
