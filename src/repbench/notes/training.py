"""Training a model of notes with early stopping, as a task for the `Trainer`."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from repbench.io.digests import sha256
from repbench.notes.checkpoint import ModelSpec, save_checkpoint
from repbench.notes.examples import LABELS, NOTES, Examples, Patient, Reading, count_tokens
from repbench.notes.models import NotesModel
from repbench.notes.predictions import FitResult
from repbench.notes.ragged import TOKENS
from repbench.notes.search import CANNOT_CHOOSE, NOT_SEARCHED, RATE, single_trial
from repbench.training.device import autocast
from repbench.training.distributed import Ranks
from repbench.training.early_stopping import EarlyStopper
from repbench.training.job import TaskSpec, TrainingJob
from repbench.training.trainer import TrainingTask

log = logging.getLogger(__name__)

NO_TUNING = "the last epoch: the tuning split has no label"


@dataclass(frozen=True)
class Schedule:
    """The learning rate, the size of steps, and when to stop."""

    rate: float
    per_step: int
    tokens_per_pass: int
    most_epochs: int
    patience: int
    warmup_epochs: float
    decay_per_epoch: float

    def rate_at(self, epochs: float) -> float:
        """A linear warm-up, then an exponential decay."""
        if epochs < self.warmup_epochs:
            return self.rate * epochs / self.warmup_epochs
        return self.rate * self.decay_per_epoch ** (epochs - self.warmup_epochs)


class PatientBatch(NamedTuple):
    """The patients of one forward pass, and their rows in `Examples`."""

    rows: list[int]
    patients: list[Patient]


class NotesTraining(TrainingTask):
    """Train on the labels, and end with the weights of the epoch with the lowest tuning loss.

    An example is a patient's row in `examples`.
    """

    model: NotesModel

    def __init__(self, model: NotesModel, examples: Examples, schedule: Schedule, seed: int) -> None:
        self.model, self.examples, self.schedule, self.seed = model, examples, schedule, seed
        self.device = model.head.weight.device
        self.labels = torch.from_numpy(np.where(examples.learnable(), examples.labels, np.nan)).to(self.device)
        self.train_rows, self.tuning_rows = examples.in_split("train"), examples.in_split("tuning").tolist()
        with torch.no_grad():
            # Otherwise the first steps would go on learning how common each outcome is.
            model.head.bias.copy_(self.labels[self.train_rows].nanmean(dim=0).logit().nan_to_num(0))
        self.stopper = EarlyStopper(model, schedule.patience)
        self.optimizers = [torch.optim.Adam([p for p in model.parameters() if p.requires_grad], fused=True)]
        self.steps_per_epoch = math.ceil(len(self.train_rows) / schedule.per_step)
        self.peak_rate, self.max_steps = schedule.rate, schedule.most_epochs * self.steps_per_epoch
        self.epochs: list[dict[str, Any]] = []
        self.loss_sum = 0.0

    @property
    def saved_weights(self) -> nn.Module:
        return self.stopper

    @property
    def stopped_early(self) -> bool:
        return self.stopper.has_stopped

    @property
    def best_epoch(self) -> int:
        """Counted from 1. It is the last if nothing can be tuned."""
        return self.stopper.best_check if self.stopper.losses else len(self.epochs)

    def examples_at(self, step: int) -> list[int]:
        epoch, step_in_epoch = divmod(step, self.steps_per_epoch)
        order, size = np.random.default_rng([self.seed, epoch]).permutation(self.train_rows), self.schedule.per_step
        return order[step_in_epoch * size : (step_in_epoch + 1) * size].tolist()

    def batches(self, examples: list[int]) -> list[PatientBatch]:
        return list(self._batches(examples))

    def _batches(self, rows: Sequence[int]) -> Iterator[PatientBatch]:
        """As many patients at a time as `tokens_per_pass` allows, and at least one."""
        batch, tokens = PatientBatch([], []), 0
        for row in rows:
            patient = self.examples[row]
            if batch.rows and tokens + count_tokens(patient) > self.schedule.tokens_per_pass:
                yield batch
                batch, tokens = PatientBatch([], []), 0
            batch.rows.append(row)
            batch.patients.append(patient)
            tokens += count_tokens(patient)
        if batch.rows:
            yield batch

    def target_counts(self, batch: PatientBatch) -> Tensor:
        return self.labels[batch.rows].isfinite().sum()

    def loss(self, model: nn.Module, batch: PatientBatch, target_counts: Tensor) -> Tensor:
        return target_counts.reciprocal() * _summed_loss(model(batch.patients), self.labels[batch.rows])

    def rate_at(self, step: int) -> float:
        return self.schedule.rate_at((step + 1) / self.steps_per_epoch)

    def before_step(self, step: int, ranks: Ranks) -> None:
        self.model.train()
        torch.manual_seed(np.random.default_rng([self.seed, step, ranks.rank]).integers(2**63).item())

    def after_step(self, step: int, examples: list[int], loss: float, ranks: Ranks) -> None:
        self.loss_sum += loss
        if (step + 1) % self.steps_per_epoch == 0:
            loss, tuning_loss = self.loss_sum / self.steps_per_epoch, None
            log.info("Epoch %s: loss %.4f", len(self.epochs) + 1, loss)
            if self.examples.can_tune():
                shard = ranks.shard(self.tuning_rows)
                total = ranks.all_reduce(_summed_loss(self.logits(shard), self.labels[shard])).item()
                tuning_loss = total / self.labels[self.tuning_rows].isfinite().sum().item()
                self.stopper.check(tuning_loss, is_last=step + 1 == self.max_steps)
            self.epochs.append({"epoch": len(self.epochs) + 1, "loss": loss, "tuning_loss": tuning_loss})
            self.loss_sum = 0.0

    @torch.no_grad()
    def logits(self, rows: Sequence[int]) -> Tensor:
        """A logit for each of these patients and each outcome."""
        self.model.eval()
        with autocast(self.device):
            # The empty first part gives the right shape where there are no rows.
            return torch.cat([self.labels[:0], *(self.model(batch.patients) for batch in self._batches(rows))])

    def state_dict(self) -> dict[str, Any]:
        return {"loss_sum": self.loss_sum, "tuning_losses": self.stopper.losses, "epochs": self.epochs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loss_sum, self.stopper.losses, self.epochs = state["loss_sum"], state["tuning_losses"], state["epochs"]

    def evaluate(self) -> dict[str, Any]:
        return {"learning_rate": self.peak_rate, "tuning_loss": self.epochs[self.best_epoch - 1]["tuning_loss"]}


def _summed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels.nan_to_num(), labels.isfinite().float(), reduction="sum")


@dataclass(frozen=True)
class NotesSpec(TaskSpec):
    """The folders of a task and of its tokens, what the model starts from, and the arm's settings."""

    task: str
    tokens: str
    start: str | None
    model: str
    architecture: dict[str, Any]
    reading: dict[str, Any]
    schedule: dict[str, Any]  # A `Schedule` without its rate.

    @cached_property
    def examples(self) -> Examples:
        return Examples(Path(self.task), Path(self.tokens), Reading(**self.reading))

    @property
    def model_spec(self) -> ModelSpec:
        return ModelSpec(self.model, self.architecture, Path(self.start) if self.start else None)

    def build(self, rate: float, seed: int, device: torch.device) -> NotesTraining:
        torch.manual_seed(seed)
        model = self.model_spec.build(self.examples).to(device)
        return NotesTraining(model, self.examples, Schedule(rate, **self.schedule), seed)

    def identity(self) -> list[Any]:
        files = [Path(self.task, NOTES), Path(self.task, LABELS), Path(self.tokens, TOKENS)]
        if start := self.model_spec.start:
            files += sorted(start.glob("*.json")) + sorted(start.glob("*.safetensors")) if start.is_dir() else [start]
        if self.model == "han":
            files += Path(self.tokens).glob("*.parquet")
        return [list(map(sha256, files)), self.model, self.architecture, self.reading, self.schedule]


def trial_loss(job: TrainingJob[NotesSpec], devices: Sequence[torch.device]) -> float | None:
    """The tuning loss of one trial, if there is one. Its weights stay in its last save, so the winner is reused."""
    if not job.spec.examples.can_tune():
        log.warning("Warning: %s", CANNOT_CHOOSE)
        return None
    return job.run_trial(devices)["tuning_loss"]


def train_and_predict(job: TrainingJob[NotesSpec], devices: Sequence[torch.device], checkpoint: Path) -> FitResult:
    """Train, write the best epoch's checkpoint, and predict the tuning and held-out splits with it."""
    examples, model_spec = job.spec.examples, job.spec.model_spec
    if not examples.learnable().any():
        log.warning("Warning: no outcome has both classes in the train split, so nothing is trained")
        save_checkpoint(None, model_spec, examples, checkpoint, job.data_name)
        no_logits, trials = np.empty((0, len(examples.outcomes))), single_trial(RATE, job.rate, None, NOT_SEARCHED)
        return FitResult(no_logits, {}, tuning_logits=no_logits, trials=trials)
    trained: NotesTraining = job.run(devices)
    if examples.can_tune() and trained.best_epoch == len(trained.epochs):
        log.warning("Warning: the last epoch was the best. Raise most_epochs, and the model may get better")
    save_checkpoint(trained.model, model_spec, examples, checkpoint, job.data_name)
    summary = {
        "parameters": trained.model.parameter_count(),
        "learning_rate": job.rate,
        "epochs": len(trained.epochs),
        "best_epoch": trained.best_epoch,
        "curve": trained.epochs,
    }
    held_out, tuning = (
        trained.logits(examples.in_split(split).tolist()).cpu().numpy() for split in ("held_out", "tuning")
    )
    remarks = {} if examples.can_tune() else dict.fromkeys(examples.outcomes, NO_TUNING)
    trials = single_trial(RATE, job.rate, trained.evaluate()["tuning_loss"], NOT_SEARCHED)
    return FitResult(held_out, summary, remarks, tuning_logits=tuning, trials=trials)
