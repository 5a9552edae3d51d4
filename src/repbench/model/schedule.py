"""The steps of a training, as far as its budget of epochs, tokens or FLOPs reaches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repbench.errors import RepbenchError
from repbench.io.timelines import Timelines
from repbench.model.sequences import SEQUENCES, Epoch
from repbench.model.settings import Architecture, Training

MOST_EPOCHS = 1000
# The backward pass takes twice the work of the forward one.
PASSES_PER_STEP = 3


@dataclass
class Schedule:
    steps: list[tuple[Epoch, range]] = field(default_factory=list)
    tokens: int = 0
    flops: float = 0
    tokens_left_out: int = 0


def schedule_of(timelines: Timelines, training: Training, seed: int) -> Schedule:
    """A budget in tokens or FLOPs ends with the step that reaches it."""
    schedule, budget, vocab_size = Schedule(), training.tokens or training.flops, timelines.layout.vocab_size
    for number in range(MOST_EPOCHS if budget else training.epochs):
        epoch = epoch_of(timelines, "train", training, [seed, number])
        steps, (lengths, real) = steps_of(epoch, training), epoch.sizes()
        ends = [step.stop - 1 for step in steps]
        tokens = schedule.tokens + real.cumsum()[ends]
        flops = (
            schedule.flops + PASSES_PER_STEP * forward_flops(training.architecture, vocab_size, lengths).cumsum()[ends]
        )
        spent = tokens if training.tokens else flops
        if budget and not number and budget > MOST_EPOCHS * spent[-1]:
            raise RepbenchError(
                f"A budget of {budget:g} would take over {MOST_EPOCHS:,} epochs of {spent[-1]:.3g} each. Lower it."
            )
        steps = steps[: np.searchsorted(spent, budget) + 1] if budget else steps
        schedule.steps += [(epoch, step) for step in steps]
        schedule.tokens, schedule.flops = int(tokens[len(steps) - 1]), float(flops[len(steps) - 1])
        schedule.tokens_left_out += epoch.tokens_left_out
        if budget and spent[-1] >= budget:
            break
    return schedule


def forward_flops(architecture: Architecture, logits: int, lengths: NDArray[Any]) -> NDArray[np.float64]:
    """For each sequence: two operations per token and matrix weight, plus causal attention."""
    hidden, attending = architecture.hidden_size, architecture.heads * architecture.head_size
    weights = hidden * (architecture.layers * (4 * attending + 3 * architecture.mlp_size) + logits)
    tokens = lengths.astype(np.float64)
    return 2 * tokens * (weights + architecture.layers * attending * tokens)


def epoch_of(timelines: Timelines, split: str, training: Training, seed: Sequence[int]) -> Epoch:
    rows, context = timelines.rows_in(split), training.architecture.context
    return SEQUENCES[training.sequences](timelines, rows, context, np.random.default_rng(seed))


def steps_of(epoch: Epoch, training: Training) -> list[range]:
    per_step = training.per_batch * training.accumulation
    return [range(at, min(at + per_step, len(epoch))) for at in range(0, len(epoch), per_step)]
