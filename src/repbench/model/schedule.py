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
from repbench.training.optimizers import muon_flops_per_matrix

MAX_EPOCHS = 1000
# The backward pass takes twice the work of the forward one.
PASSES_PER_STEP = 3


@dataclass
class Schedule:
    """Each step's sequences, and the totals over all steps."""

    steps: list[tuple[Epoch, range]] = field(default_factory=list)
    tokens: int = 0
    flops: float = 0
    tokens_left_out: int = 0


def build_schedule(timelines: Timelines, training: Training, seed: int) -> Schedule:
    """Lay out all steps. A budget in tokens or FLOPs ends with the step that reaches it."""
    schedule, budget, vocab_size = Schedule(), training.tokens or training.flops, timelines.layout.vocab_size
    for number in range(MAX_EPOCHS if budget else training.epochs):
        epoch = build_epoch(timelines, "train", training, [seed, number])
        steps = split_into_steps(epoch, training)
        lengths, unpadded_lengths = epoch.sizes()
        ends = [step.stop - 1 for step in steps]
        tokens = schedule.tokens + unpadded_lengths.cumsum()[ends]
        flops = (
            schedule.flops + PASSES_PER_STEP * forward_flops(training.architecture, vocab_size, lengths).cumsum()[ends]
        )
        spent = tokens if training.tokens else flops
        if budget and not number and budget > MAX_EPOCHS * spent[-1]:
            raise RepbenchError(
                f"A budget of {budget:g} would take over {MAX_EPOCHS:,} epochs of {spent[-1]:.3g} each. Lower it."
            )
        steps = steps[: np.searchsorted(spent, budget) + 1] if budget else steps
        schedule.steps += [(epoch, step) for step in steps]
        schedule.tokens, schedule.flops = int(tokens[len(steps) - 1]), float(flops[len(steps) - 1])
        schedule.tokens_left_out += epoch.tokens_left_out
        if budget and spent[-1] >= budget:
            break
    return schedule


def forward_flops(architecture: Architecture, logits: int, lengths: NDArray[Any]) -> NDArray[np.float64]:
    """The FLOPs of a forward pass on each sequence: two per token and matrix weight, plus causal attention."""
    hidden, attending = architecture.hidden_size, architecture.heads * architecture.head_size
    weights = hidden * (architecture.layers * (4 * attending + 3 * architecture.mlp_size) + logits)
    tokens = lengths.astype(np.float64)
    return 2 * tokens * (weights + architecture.layers * attending * tokens)


def muon_flops(training: Training) -> float:
    """The FLOPs of Muon in one step, which are the same for any number of tokens."""
    if training.optimizer != "muon":
        return 0
    model = training.architecture
    widths = 4 * [model.heads * model.head_size] + 3 * [model.mlp_size]
    return model.layers * sum(muon_flops_per_matrix(model.hidden_size, width) for width in widths)


def build_epoch(timelines: Timelines, split: str, training: Training, seed: Sequence[int]) -> Epoch:
    rows, context = timelines.rows_in(split), training.architecture.context
    return SEQUENCES[training.sequences](timelines, rows, context, np.random.default_rng(seed))


def split_into_steps(epoch: Epoch, training: Training) -> list[range]:
    per_step = training.per_batch * training.accumulation
    return [range(at, min(at + per_step, len(epoch))) for at in range(0, len(epoch), per_step)]
