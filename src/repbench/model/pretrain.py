"""Train one model on next-token prediction, and score it on the tuning split."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from repbench import storage
from repbench.errors import RepbenchError
from repbench.files import StrPath
from repbench.model.batching import Batch, runs_within
from repbench.model.device import autocast
from repbench.model.network import EventModel
from repbench.model.optimizers import build_optimizers
from repbench.model.progress import Progress
from repbench.model.sequences import SEQUENCES, Epoch
from repbench.model.settings import Training
from repbench.timelines import PAD, Timelines

log = logging.getLogger(__name__)

GRADIENT_NORM_LIMIT = 1.0
MOST_LOGGED_POINTS = 1000
TUNING_SEED = 0


class DivergedError(RepbenchError):
    """The loss or its gradient stopped being a number."""


@dataclass(frozen=True)
class Trained:
    model: EventModel
    summary: dict[str, Any]
    curve: list[dict[str, float]]

    def write_curve(self, path: StrPath, data_name: str) -> None:
        storage.write_csv(self.curve, list(self.curve[0]), path, data_name)


def pretrain(timelines: Timelines, training: Training, rate: float, seed: int, device: torch.device) -> Trained:
    torch.manual_seed(seed)
    model = EventModel(training.architecture, timelines.layout).to(device)
    optimizers = build_optimizers(model, training, rate)
    epochs = [_epoch(timelines, "train", training, [seed, number]) for number in range(training.epochs)]
    steps = [(epoch, indices) for epoch in epochs for indices in _steps(epoch, training)]
    log.info("%s parameters, %s steps at rate %g on %s", f"{model.parameter_count():,}", len(steps), rate, device)

    progress, logged_every = Progress(len(steps), "step"), math.ceil(len(steps) / MOST_LOGGED_POINTS)
    token_counts = torch.zeros(timelines.layout.vocab_size, dtype=torch.int64, device=device)
    curve: list[dict[str, float]] = []
    recent = []
    for done, (epoch, indices) in enumerate(steps, start=1):
        current_rate = rate * (1 - (done - 1) / len(steps))
        batches = list(_batches(epoch, indices, training, device))
        loss = _step(model, optimizers, batches, current_rate, device)
        if not math.isfinite(loss):
            raise DivergedError(
                f"The loss or its gradient turned NaN at step {done} of {len(steps)}, at learning rate {rate:g}. "
                "No checkpoint was written. Lower the learning rate."
            )
        for batch in batches:
            token_counts += batch.tokens.bincount(minlength=len(token_counts))
        token_counts[PAD] = 0
        recent.append(loss)
        if done % logged_every == 0 or done == len(steps):
            point = {"step": done, "tokens": int(token_counts.sum()), "rate": current_rate}
            curve.append({**point, "loss": sum(recent) / len(recent)})
            recent = []
        progress.report(done, f"loss {loss:.3f}")

    summary = {
        "vocab_size": timelines.layout.vocab_size,
        "parameters": model.parameter_count(),
        "train_tokens": int(token_counts.sum()),
        "train_tokens_left_out": sum(epoch.tokens_left_out for epoch in epochs),
        "steps": len(steps),
        "learning_rate": rate,
        **tuning_losses(model, timelines, training, token_counts),
    }
    return Trained(model, summary, curve)


def trial(timelines: Timelines, training: Training, rate: float, seed: int, device: torch.device) -> dict[str, Any]:
    """One trial of a search. To find that a rate is too high is a result, not a failure."""
    if not len(timelines.rows_in("tuning")):
        raise RepbenchError(
            "The tuning split is empty, so no rate can be chosen. Give learning_rate to skip the search."
        )
    try:
        return pretrain(timelines, training, rate, seed, device).summary
    except DivergedError:
        log.warning("Warning: training diverged at learning rate %g, so the search will not choose it", rate)
        return {"learning_rate": rate, "tuning_loss": None}


def _epoch(timelines: Timelines, split: str, training: Training, seed: Sequence[int]) -> Epoch:
    rows, context = timelines.rows_in(split), training.architecture.context
    return SEQUENCES[training.sequences](timelines, rows, context, np.random.default_rng(seed))


def _batches(epoch: Epoch, indices: range, training: Training, device: torch.device) -> Iterator[Batch]:
    """Short sequences share a pass, as long as it holds no more tokens than `per_batch` full ones."""
    sequences, architecture = [epoch[index] for index in indices], training.architecture
    for run in runs_within([sequence.length for sequence in sequences], training.per_batch * architecture.context):
        yield Batch.of(sequences[run.start : run.stop], architecture.minute_positions, device)


def _steps(epoch: Epoch, training: Training) -> list[range]:
    per_step = training.per_batch * training.accumulation
    return [range(at, min(at + per_step, len(epoch))) for at in range(0, len(epoch), per_step)]


def _step(
    model: EventModel, optimizers: list[torch.optim.Optimizer], batches: list[Batch], rate: float, device: torch.device
) -> float:
    """Every target of the step weighs the same, however it is split into batches. NaN if the gradient is not finite."""
    counts = torch.stack([model.target_counts(batch) for batch in batches]).sum(dim=0).clamp(min=1)
    total = torch.zeros((), device=device)
    for batch in batches:
        with autocast(device):
            loss = (model(batch) / counts).sum()
        loss.backward()
        total += loss.detach()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), GRADIENT_NORM_LIMIT, foreach=True)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
    return torch.where(norm.isfinite(), total, math.nan).item()


@torch.no_grad()
def tuning_losses(
    model: EventModel, timelines: Timelines, training: Training, token_counts: torch.Tensor
) -> dict[str, float | None]:
    """The objective, its next-token part, and that part for a model that knows only how often each token occurs."""
    device = token_counts.device
    epoch = _epoch(timelines, "tuning", training, [TUNING_SEED])
    if not len(epoch):
        log.warning("The tuning split is empty, so there is no tuning loss")
        return dict.fromkeys(("tuning_loss", "tuning_token_loss", "unigram_loss"))
    unigram = ((token_counts + 1) / (token_counts + 1).sum()).log()
    sums, counts = torch.zeros(2, 2, dtype=torch.float64, device=device)
    unigram_sum = 0.0
    for batch in (batch for step in _steps(epoch, training) for batch in _batches(epoch, step, training, device)):
        with autocast(device):
            sums += model(batch)
        counts += model.target_counts(batch)
        targets, weights = model.encoder.targets(batch.tokens[batch.targets], batch.values[batch.targets])
        unigram_sum -= (unigram[targets] * weights).sum().item()
    token_loss, value_loss = (sums / counts.clamp(min=1)).tolist()
    if not math.isfinite(token_loss + value_loss):
        raise DivergedError("The tuning loss is NaN. No checkpoint was written. Lower the learning rate.")
    unigram_loss = unigram_sum / counts[0].item()
    log.info("Tuning loss per token %.3f, against %.3f for a unigram model", token_loss, unigram_loss)
    return {"tuning_loss": token_loss + value_loss, "tuning_token_loss": token_loss, "unigram_loss": unigram_loss}
