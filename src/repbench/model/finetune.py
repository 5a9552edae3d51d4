"""Tune a whole model on the labels of all outcomes together, as a task for the `Trainer`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from repbench.io.storage import read_parquet
from repbench.io.timelines import Timelines, normal_quantiles
from repbench.model.batching import Batch, split_by_tokens
from repbench.model.checkpoint import load_checkpoint
from repbench.model.network import EventModel, initial_model
from repbench.model.settings import Architecture
from repbench.training.device import autocast
from repbench.training.distributed import Ranks
from repbench.training.early_stopping import EarlyStopper
from repbench.training.job import TaskSpec
from repbench.training.optimizers import build_optimizers
from repbench.training.trainer import TrainingTask

CHECKS_PER_EPOCH = 2
WARMUP_EPOCHS, DECAY_PER_EPOCH = 0.1, 0.7
WEIGHT_DECAY = 0.01
# As many as one pass of the paper's pretraining holds.
TOKENS_PER_PASS = 16_384


class Targets(NamedTuple):
    """The outcomes that can be learned, and a column of targets for each, NaN where a sample has no label."""

    outcomes: list[str]
    is_binary: NDArray[np.bool_]
    values: NDArray[np.float32]  # A row for each timeline. A regression's are normal scores of training ranks.


def read_targets(path: str, timelines: Timelines, tasks: Mapping[str, str]) -> Targets:
    """The labels of the train and tuning splits. An outcome needs two different ones in the former."""
    labels, columns = read_parquet(path, "labels"), {}
    for outcome, task in tasks.items():
        rows = labels.filter(pc.equal(labels["outcome"], outcome))
        _, ours, theirs = np.intersect1d(timelines.ids, rows["sample_id"].to_numpy(), return_indices=True)
        values = np.full(len(timelines), np.nan)
        values[ours] = rows["value"].to_numpy()[theirs]
        values[timelines.splits == "held_out"] = np.nan
        distinct, counts = np.unique(values[(timelines.splits == "train") & ~np.isnan(values)], return_counts=True)
        if len(distinct) > 1:
            ranks = np.interp(values, distinct, (counts.cumsum() - counts / 2) / counts.sum())
            columns[outcome] = values if task == "binary" else normal_quantiles(ranks)
    matrix = np.array(list(columns.values()), np.float32).reshape(len(columns), len(timelines)).T
    return Targets(list(columns), np.array([tasks[name] == "binary" for name in columns], bool), matrix)


class Predictor(nn.Module):
    """A linear head for each outcome, on the state at the prediction time."""

    def __init__(self, events: EventModel, outcomes: int) -> None:
        super().__init__()
        self.events, self.head = events, nn.Linear(events.architecture.hidden_size, outcomes)
        # A random head would first scramble what pretraining has learned.
        nn.init.zeros_(self.head.weight)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.events.hidden_states(batch, rows=batch.boundaries.offsets[1:] - 1)).float()


class SampleBatch(NamedTuple):
    rows: list[int]
    batch: Batch


class Finetuning(TrainingTask):
    """Ends with the weights that had the lowest tuning loss. An example is a row of the timelines."""

    model: Predictor
    has_unused_weights = True

    def __init__(self, model: EventModel, spec: "FinetuningSpec", rate: float, seed: int, device: torch.device) -> None:
        self.spec, self.peak_rate, self.seed, self.device = spec, rate, seed, device
        self.targets = torch.tensor(spec.targets.values, device=device)
        self.is_binary = torch.tensor(spec.targets.is_binary, device=device)
        self.train_rows, self.tuning_rows = spec.labelled_rows("train"), spec.labelled_rows("tuning")
        self.model = Predictor(model, len(spec.targets.outcomes)).to(device)
        means = self.targets[self.train_rows].nanmean(dim=0)
        self.model.head.bias.data.copy_(torch.where(self.is_binary, means.logit(), means))
        self.stopper = EarlyStopper(self.model, spec.patience)
        self.optimizers = build_optimizers(self.model, [], rate, WEIGHT_DECAY)
        self.steps_per_epoch = math.ceil(len(self.train_rows) / spec.per_step)
        self.max_steps = spec.most_epochs * self.steps_per_epoch

    @property
    def saved_weights(self) -> nn.Module:
        return self.stopper

    @property
    def stopped_early(self) -> bool:
        return self.stopper.has_stopped

    def examples_at(self, step: int) -> list[int]:
        epoch, start = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(self.train_rows)
        return order[start :: self.steps_per_epoch].tolist()

    def batches(self, examples: list[int]) -> list[SampleBatch]:
        return [self._batch(rows) for rows in self._split(examples)]

    def _split(self, rows: list[int]) -> list[list[int]]:
        parts = split_by_tokens(self.spec.timelines.lengths[rows].tolist(), TOKENS_PER_PASS)
        return [rows[part.start : part.stop] for part in parts]

    def _batch(self, rows: list[int]) -> SampleBatch:
        return SampleBatch(rows, self.model.events.batch([self.spec.timelines[row] for row in rows], self.device))

    def target_counts(self, batch: SampleBatch) -> Tensor:
        return self.targets[batch.rows].isfinite().sum()

    def loss(self, model: nn.Module, batch: SampleBatch, target_counts: Tensor) -> Tensor:
        return self._summed_loss(model(batch.batch), batch.rows) / target_counts

    def _summed_loss(self, outputs: Tensor, rows: Sequence[int]) -> Tensor:
        """Minus the log-likelihood of every label, as a Bernoulli or a standard normal, up to a constant."""
        targets = self.targets[rows]
        known, errors = targets.nan_to_num(), (outputs - targets.nan_to_num()).square() / 2
        losses = torch.where(self.is_binary, binary_cross_entropy_with_logits(outputs, known, reduction="none"), errors)
        return (losses * targets.isfinite()).sum()

    def rate_at(self, step: int) -> float:
        epochs = (step + 1) / self.steps_per_epoch
        return self.peak_rate * min(epochs / WARMUP_EPOCHS, 1) * DECAY_PER_EPOCH**epochs

    def after_step(self, step: int, examples: list[int], loss: float, ranks: Ranks) -> None:
        is_last = step + 1 == self.max_steps
        if is_last or (step + 1) % math.ceil(self.steps_per_epoch / CHECKS_PER_EPOCH) == 0:
            shard = ranks.shard(self.tuning_rows)
            total = ranks.all_reduce(self._summed_loss(self.outputs(shard), shard))
            self.stopper.check((total / self.targets[self.tuning_rows].isfinite().sum()).item(), is_last)

    @torch.no_grad()
    def outputs(self, rows: list[int]) -> Tensor:
        """For these timelines and each outcome, the log-odds or the normal score."""
        with autocast(self.device):
            # The empty first part gives the right shape where there are no rows.
            return torch.cat([self.targets[:0], *(self.model(self._batch(part).batch) for part in self._split(rows))])

    def state_dict(self) -> dict[str, Any]:
        return {"tuning_losses": self.stopper.losses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stopper.losses = state["tuning_losses"]

    def evaluate(self) -> dict[str, Any]:
        losses = self.stopper.losses
        return {"learning_rate": self.peak_rate, "tuning_loss": min(losses), "tuning_losses": losses}


@dataclass(frozen=True)
class FinetuningSpec(TaskSpec):
    """The files of the samples and their labels, what the model starts from, and the schedule."""

    samples: str
    labels: str
    tasks: dict[str, str]
    checkpoint: str | None  # Without one, the model starts as its pretraining with the same seed did.
    model: dict[str, Any]  # Its `architecture`, and any `code_vectors`.
    per_step: int
    most_epochs: int
    patience: int

    @cached_property
    def timelines(self) -> Timelines:
        return Timelines.open([self.samples])

    @cached_property
    def targets(self) -> Targets:
        return read_targets(self.labels, self.timelines, self.tasks)

    def labelled_rows(self, split: str) -> list[int]:
        is_labelled = np.isfinite(self.targets.values).any(axis=1)
        return np.flatnonzero(is_labelled & (self.timelines.splits == split)).tolist()

    def build(self, rate: float, seed: int, device: torch.device) -> Finetuning:
        if self.checkpoint:
            return Finetuning(load_checkpoint(Path(self.checkpoint)), self, rate, seed, device)
        architecture = Architecture(**self.model["architecture"])
        model = initial_model(architecture, self.timelines.layout, seed, self.model.get("code_vectors"))
        return Finetuning(model, self, rate, seed, device)

    def identity(self) -> list[Any]:
        digest = sha256(self.targets.values.tobytes())
        starts = sorted(Path(self.checkpoint).iterdir()) if self.checkpoint else [self.model.get("code_vectors")]
        for path in filter(None, starts):
            digest.update(Path(path).read_bytes())
        data = [self.timelines.digest(split) for split in ("train", "tuning")]
        schedule = [self.per_step, self.most_epochs, self.patience]
        return [digest.hexdigest(), *data, self.targets.outcomes, self.model, schedule]
