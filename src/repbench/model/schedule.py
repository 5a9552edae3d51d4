"""The steps of a training, as far as its budget of epochs, tokens or FLOPs reaches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repbench.errors import RepbenchError
from repbench.io.timelines import Layout, Timeline, Timelines
from repbench.model import carry, forecast
from repbench.model.measurements import opens_timestamp, read_measurements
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
    schedule, budget = Schedule(), training.tokens or training.flops
    for number in range(MAX_EPOCHS if budget else training.epochs):
        epoch = build_epoch(timelines, "train", training, [seed, number])
        steps = split_into_steps(epoch, training)
        _, unpadded_lengths = epoch.sizes()
        ends = [step.stop - 1 for step in steps]
        tokens = schedule.tokens + unpadded_lengths.cumsum()[ends]
        flops = (
            schedule.flops
            + PASSES_PER_STEP * epoch_flops(training.architecture, timelines.layout, epoch).cumsum()[ends]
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


def epoch_flops(architecture: Architecture, layout: Layout, epoch: Epoch) -> NDArray[np.float64]:
    """The FLOPs of a forward pass on each sequence, with the objective's heads and any carried values."""
    (lengths, _), forecasts = epoch.sizes(), architecture.forecasts
    logits = 0 if architecture.objective == "forecast" else layout.vocab_size
    if architecture.positions == "events" and not forecasts:
        return forward_flops(architecture, logits, lengths)
    timestamps, codes = np.array([_timestamps_and_codes(epoch[index], layout) for index in range(len(epoch))]).T
    weights_per_timestamp = codes * len(carry.FEATURES.get(architecture.carry, ()))
    weights_per_timestamp = weights_per_timestamp + forecasts * forecast.expected_targets(codes, layout.code_count)
    heads = 2 * architecture.hidden_size * (logits * lengths + weights_per_timestamp * timestamps)
    return forward_flops(architecture, 0, lengths if architecture.positions == "events" else timestamps) + heads


def extraction_flops(architecture: Architecture, timelines: Timelines) -> float:
    """The FLOPs of the backbone on all these timelines."""
    rows = timelines.lengths
    if architecture.positions == "timestamps":
        rows = np.array([opens_timestamp(timelines[row].minutes).sum() for row in range(len(timelines))])
    return float(forward_flops(architecture, 0, rows).sum())


def _timestamps_and_codes(sequence: Timeline, layout: Layout) -> tuple[int, int]:
    return opens_timestamp(sequence.minutes).sum(), len(np.unique(read_measurements(sequence, layout).codes))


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
