"""Pretraining on timelines, as a task for the `Trainer`."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repbench.errors import DivergedError, RepbenchError
from repbench.io.timelines import CACHED_BLOCKS_IN_TRAINING, PAD, Timelines
from repbench.model.batching import Batch, split_by_tokens
from repbench.model.network import EventModel, initial_model
from repbench.model.objectives import TOKEN_TERM
from repbench.model.schedule import build_epoch, build_schedule, split_into_steps
from repbench.model.sequences import Epoch, Example
from repbench.model.settings import Training
from repbench.training.device import autocast
from repbench.training.distributed import Ranks
from repbench.training.early_stopping import EarlyStopper
from repbench.training.job import TaskSpec
from repbench.training.optimizers import build_optimizers
from repbench.training.trainer import TrainingTask

log = logging.getLogger(__name__)

MAX_CURVE_POINTS = 1000
TUNING_SEED = 0
# With this many weights, predicting the next token is most of a step on a CPU.
MIN_HEAD_FOR_BFLOAT16 = 1 << 17


class Pretraining(TrainingTask):
    """Train a new model on its objective, at a rate that decays linearly to zero."""

    model: EventModel

    def __init__(self, timelines: Timelines, training: Training, rate: float, seed: int, device: torch.device) -> None:
        self.timelines, self.training, self.peak_rate, self.device = timelines, training, rate, device
        self.model = initial_model(training.architecture, timelines.layout, seed, training.code_vectors).to(device)
        layers = self.model.backbone.stock.model.layers
        for_muon = [weight for weight in layers.parameters() if weight.ndim == 2 and training.optimizer == "muon"]
        self.optimizers = build_optimizers(self.model, for_muon, rate, training.weight_decay)
        self.schedule = build_schedule(timelines, training, seed)
        self.max_steps, self.flops = len(self.schedule.steps), self.schedule.flops
        predicts_tokens = TOKEN_TERM in self.model.objective.terms
        # The heads that predict the next token and its value belong to the backbone and the encoder.
        self.has_unused_weights = not predicts_tokens
        head_weights = timelines.layout.vocab_size * training.architecture.hidden_size
        self.gains_from_cpu_bfloat16 = predicts_tokens and head_weights >= MIN_HEAD_FOR_BFLOAT16
        self.curve: list[dict[str, float]] = []
        self.losses_since_point: list[float] = []
        self.token_counts = np.zeros(timelines.layout.vocab_size, dtype=np.int64)
        if training.patience and not len(timelines.rows_in("tuning")):
            raise RepbenchError("The tuning split is empty, so training can't stop early. Remove early_stopping.")
        self.stopper = EarlyStopper(self.model, training.patience) if training.patience else None
        steps_per_epoch = len(split_into_steps(self.schedule.steps[0][0], training))
        self.steps_per_check = math.ceil(steps_per_epoch / training.checks_per_epoch)

    @property
    def saved_weights(self) -> nn.Module:
        return self.stopper or self.model

    @property
    def stopped_early(self) -> bool:
        return bool(self.stopper and self.stopper.has_stopped)

    def examples_at(self, step: int) -> list[Example]:
        return examples_of(*self.schedule.steps[step])

    def batches(self, examples: list[Example]) -> list[Batch]:
        return list(training_batches(self.model, examples, self.training, self.device))

    def target_counts(self, batch: Batch) -> Tensor:
        return self.model.target_counts(batch)

    def loss(self, model: nn.Module, batch: Batch, target_counts: Tensor) -> Tensor:
        return (model(batch) / target_counts).sum()

    def rate_at(self, step: int) -> float:
        return self.peak_rate * (1 - step / self.max_steps)

    def after_step(self, step: int, examples: list[Example], loss: float, ranks: Ranks) -> None:
        for sequence, _ in examples:
            np.add.at(self.token_counts, sequence.tokens, 1)
        self.token_counts[PAD] = 0
        losses, done = self.losses_since_point, step + 1
        losses.append(loss)
        if self.stopper and (done % self.steps_per_check == 0 or done == self.max_steps):
            # Every rank computes it, and on GPUs they could round their way to different decisions.
            tuning_loss = ranks.all_reduce(torch.tensor(self._tuning_losses()["tuning_loss"], device=self.device))
            self.stopper.check(tuning_loss.item() / ranks.world_size, is_last=done == self.max_steps)
        if done % math.ceil(self.max_steps / MAX_CURVE_POINTS) == 0 or done == self.max_steps or self.stopped_early:
            tokens, mean_loss = int(self.token_counts.sum()), sum(losses) / len(losses)
            self.curve.append({"step": done, "tokens": tokens, "rate": self.rate_at(step), "loss": mean_loss})
            losses.clear()

    def state_dict(self) -> dict[str, Any]:
        counts = self.token_counts.tolist()
        state = {"curve": self.curve, "losses_since_point": self.losses_since_point, "token_counts": counts}
        return state | ({"tuning_losses": self.stopper.losses} if self.stopper else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.curve, self.losses_since_point = state["curve"], state["losses_since_point"]
        self.token_counts[:] = state["token_counts"]
        if self.stopper:
            self.stopper.losses = state["tuning_losses"]

    def evaluate(self) -> dict[str, Any]:
        """The counts are of what was spent, also on the steps after the best check."""
        steps = int(self.curve[-1]["step"]) if self.stopped_early else self.max_steps
        return {
            "vocab_size": self.timelines.layout.vocab_size,
            "parameters": self.model.parameter_count(),
            "train_tokens": int(self.token_counts.sum()),
            "train_tokens_left_out": self.schedule.tokens_left_out,
            "flops": self.schedule.flops * (steps / self.max_steps),
            "steps": steps,
            "learning_rate": self.peak_rate,
            **self._tuning_losses(),
        }

    @torch.no_grad()
    def _tuning_losses(self) -> dict[str, float | None]:
        """The objective, its next-token term, and that term for a model that knows only how often each token occurs."""
        model, terms = self.model, self.model.objective.terms
        losses: dict[str, float | None] = dict.fromkeys(("tuning_loss", "tuning_token_loss", "unigram_loss"))
        epoch = build_epoch(self.timelines, "tuning", self.training, [TUNING_SEED])
        if not len(epoch):
            log.warning("Warning: the tuning split is empty, so there is no tuning loss")
            return losses
        smoothed = torch.from_numpy(self.token_counts).to(self.device) + 1
        unigram, unigram_sum = (smoothed / smoothed.sum()).log(), 0.0
        sums, counts = torch.zeros(2, len(terms), dtype=torch.float64, device=self.device)
        for indices in split_into_steps(epoch, self.training):
            for batch in self.batches(examples_of(epoch, indices)):
                with autocast(self.device):
                    sums += model(batch)
                counts += model.target_counts(batch)
                targets, weights = model.encoder.targets(batch.tokens[batch.targets], batch.values[batch.targets])
                unigram_sum -= (unigram[targets] * weights).sum().item()
        means = (sums / counts.clamp(min=1)).tolist()
        if not math.isfinite(sum(means)):
            raise DivergedError("The tuning loss is NaN. No checkpoint was written. Lower the learning rate.")
        losses["tuning_loss"] = sum(means)
        if TOKEN_TERM in terms:
            term = terms.index(TOKEN_TERM)
            token_loss, unigram_loss = means[term], unigram_sum / counts[term].item()
            log.info("Tuning loss per token %.3f, against %.3f for a unigram model", token_loss, unigram_loss)
            losses.update(tuning_token_loss=token_loss, unigram_loss=unigram_loss)
        return losses


@dataclass(frozen=True)
class PretrainingSpec(TaskSpec):
    """The files of the timelines, and `Training` as a dict."""

    paths: list[str]
    training: dict[str, Any]

    @cached_property
    def timelines(self) -> Timelines:
        return Timelines.open(self.paths, CACHED_BLOCKS_IN_TRAINING)

    def build(self, rate: float, seed: int, device: torch.device) -> Pretraining:
        return Pretraining(self.timelines, Training.from_dict(self.training), rate, seed, device)

    def identity(self) -> list[Any]:
        vectors = [sha256(Path(path).read_bytes()).hexdigest()] if (path := self.training.get("code_vectors")) else []
        tuning = [self.timelines.digest("tuning")] if self.training.get("patience") else []
        return [self.timelines.digest(), self.training, *vectors, *tuning]

    def require_tuning_split(self) -> None:
        if not len(self.timelines.rows_in("tuning")):
            raise RepbenchError(
                "The tuning split is empty, so no rate can be chosen. Give learning_rate to skip the search."
            )


def examples_of(epoch: Epoch, indices: range) -> list[Example]:
    return [Example(epoch[index], epoch.rest(index)) for index in indices]


def training_batches(
    model: EventModel, examples: list[Example], training: Training, device: torch.device
) -> Iterator[Batch]:
    """Batch the sequences. Short ones share a batch, while it has no more tokens than `per_batch` full ones."""
    lengths = [sequence.length for sequence, _ in examples]
    for rows in split_by_tokens(lengths, training.per_batch * training.architecture.context):
        sequences, rests = zip(*examples[rows.start : rows.stop], strict=True)
        yield model.batch(sequences, device, rests)
