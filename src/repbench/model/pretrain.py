"""Train one model on next-token prediction, and score it on the tuning split."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from repbench.errors import DivergedError, RepbenchError
from repbench.io import storage
from repbench.io.files import StrPath
from repbench.io.timelines import Timelines
from repbench.model.learning import Learner, batches_of
from repbench.model.network import EventModel
from repbench.model.schedule import epoch_of, steps_of
from repbench.model.settings import Training
from repbench.training.device import autocast
from repbench.training.resume import Saver

log = logging.getLogger(__name__)

TUNING_SEED = 0


@dataclass(frozen=True)
class Trained:
    model: EventModel
    summary: dict[str, Any]
    curve: list[dict[str, float]]

    def write_curve(self, path: StrPath, data_name: str) -> None:
        storage.write_csv(self.curve, list(self.curve[0]), path, data_name)


def pretrain(
    timelines: Timelines, training: Training, rate: float, seed: int, device: torch.device, saver: Saver | None = None
) -> Trained:
    learner = Learner(timelines, training, rate, seed, device)
    learner.learn(saver)
    summary = {
        "vocab_size": timelines.layout.vocab_size,
        "parameters": learner.model.parameter_count(),
        "train_tokens": int(learner.token_counts.sum()),
        "train_tokens_left_out": learner.schedule.tokens_left_out,
        "flops": learner.schedule.flops,
        "steps": len(learner.steps),
        "learning_rate": rate,
        **tuning_losses(learner.model, timelines, training, torch.from_numpy(learner.token_counts).to(device)),
    }
    return Trained(learner.model, summary, learner.position.curve)


def trial(timelines: Timelines, rate: float, train: Callable[[], Trained]) -> dict[str, Any]:
    """One trial of a search. To find that a rate is too high is a result, not a failure."""
    if not len(timelines.rows_in("tuning")):
        raise RepbenchError(
            "The tuning split is empty, so no rate can be chosen. Give learning_rate to skip the search."
        )
    try:
        return train().summary
    except DivergedError:
        log.warning("Warning: training diverged at learning rate %g, so the search will not choose it", rate)
        return {"learning_rate": rate, "tuning_loss": None}


@torch.no_grad()
def tuning_losses(
    model: EventModel, timelines: Timelines, training: Training, token_counts: torch.Tensor
) -> dict[str, float | None]:
    """The objective, its next-token part, and that part for a model that knows only how often each token occurs."""
    device = token_counts.device
    epoch = epoch_of(timelines, "tuning", training, [TUNING_SEED])
    if not len(epoch):
        log.warning("The tuning split is empty, so there is no tuning loss")
        return dict.fromkeys(("tuning_loss", "tuning_token_loss", "unigram_loss"))
    unigram = ((token_counts + 1) / (token_counts + 1).sum()).log()
    sums, counts = torch.zeros(2, 2, dtype=torch.float64, device=device)
    unigram_sum = 0.0
    for step in steps_of(epoch, training):
        for batch in batches_of([epoch[index] for index in step], training, device):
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
