"""Train a model of notes with early stopping. Order, dropout and learning rate all follow from the step."""

import copy
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from repbench.errors import DivergedError
from repbench.notes.examples import Examples, Patient, tokens_of
from repbench.notes.models import NotesModel
from repbench.training.device import autocast
from repbench.training.progress import Progress
from repbench.training.ranks import ALONE, Ranks, gradients_kept_local
from repbench.training.resume import Saver, StoppedError

log = logging.getLogger(__name__)

GRADIENT_NORM_LIMIT = 1.0


@dataclass(frozen=True)
class Schedule:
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


@dataclass
class Position:
    steps_done: int = 0
    loss_sum: float = 0.0
    best_epoch: int = 0
    epochs: list[dict[str, Any]] = field(default_factory=list)


class Learner:
    def __init__(
        self, model: NotesModel, examples: Examples, schedule: Schedule, seed: int, ranks: Ranks = ALONE
    ) -> None:
        self.model, self.examples, self.schedule, self.seed, self.ranks = model, examples, schedule, seed, ranks
        self.device = model.head.weight.device
        self.labels = torch.from_numpy(np.where(examples.learnable(), examples.labels, np.nan)).to(self.device)
        self.training, self.tuning = examples.in_split("train").tolist(), examples.in_split("tuning").tolist()
        with torch.no_grad():
            # Otherwise the first steps would go on learning how common each outcome is.
            model.head.bias.copy_(self.labels[self.training].nanmean(dim=0).logit().nan_to_num(0))
        self.best = copy.deepcopy(model).requires_grad_(False)
        # Saved as one, so that the best weights always belong to the position.
        self.both = nn.ModuleDict({"latest": model, "best": self.best})
        self.optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], fused=True)
        self.steps_per_epoch = math.ceil(len(self.training) / schedule.per_step)
        self.position = Position()

    @property
    def can_stop_early(self) -> bool:
        return self.examples.can_tune()

    @property
    def tuning_loss(self) -> float | None:
        """Of the best epoch."""
        loss: float | None = self.position.epochs[self.position.best_epoch - 1]["tuning_loss"]
        return loss

    @property
    def is_finished(self) -> bool:
        done = len(self.position.epochs)
        return done >= self.schedule.most_epochs or done - self.position.best_epoch >= self.schedule.patience

    def learn(self, saver: Saver | None = None) -> None:
        """Afterwards, `best` holds the weights of the epoch with the lowest tuning loss."""
        with saver.watching(is_writer=self.ranks.own == 0) if saver else nullcontext():
            self.ranks.wait_for_all()
            if saver and (saved := saver.restore(self.both, [self.optimizer])):
                self.position = Position(**saved)
                state = "Finished" if self.is_finished else "Resuming"
                log.info("%s after step %s, as saved in %s", state, self.position.steps_done, saver.path)
            if self.is_finished:
                return
            where = f"{self.ranks.count} ranks of {self.device.type}" if self.ranks.count > 1 else self.device
            parameters = f"{self.model.parameter_count():,}"
            log.info("%s parameters, %s steps an epoch on %s", parameters, self.steps_per_epoch, where)
            replica = self.ranks.replicate(self.model)
            while not self.is_finished:
                self._finish_epoch(replica, saver)

    def _finish_epoch(self, replica: nn.Module, saver: Saver | None) -> None:
        position, size = self.position, self.schedule.per_step
        epoch, first = divmod(position.steps_done, self.steps_per_epoch)
        order = np.random.default_rng([self.seed, epoch]).permutation(self.training).tolist()
        progress = Progress(self.steps_per_epoch, "step", first)
        for step in range(first, self.steps_per_epoch):
            own_loss = self.step(replica, order[step * size : (step + 1) * size])
            loss, is_due, must_stop = self.ranks.agree(own_loss, saver)
            self._check(loss)
            position.steps_done += 1
            position.loss_sum += loss
            if step + 1 == self.steps_per_epoch:
                self._judge_epoch()
            else:
                progress.report(step + 1, f"epoch {epoch + 1}, loss {position.loss_sum / (step + 1):.3f}")
            if saver and (is_due or must_stop or self.is_finished):
                if self.ranks.own == 0:
                    saver.save(self.both, [] if self.is_finished else [self.optimizer], asdict(position))
                self.ranks.wait_for_all()
            if must_stop:
                raise StoppedError.after(f"step {step + 1} of epoch {epoch + 1}")

    def step(self, replica: nn.Module, rows: list[int]) -> Tensor:
        """This rank's part of the loss, or NaN if the gradient is not finite. Every label of a step weighs the same."""
        self.model.train()
        done = self.position.steps_done
        torch.manual_seed(np.random.default_rng([self.seed, done, self.ranks.own]).integers(2**63).item())
        share, total = self.ranks.share_of(rows), torch.zeros((), device=self.device)
        # A rank that is left nothing must still take part in the exchange of gradients.
        weight = bool(share) / self.labels[rows].isfinite().sum().clamp(min=1)
        passes = list(self._passes(share or rows[:1]))
        for number, (own, patients) in enumerate(passes, start=1):
            with nullcontext() if number == len(passes) else gradients_kept_local(replica):
                with autocast(self.device):
                    logits = replica(patients)
                loss = weight * _summed_loss(logits, self.labels[own])
                (self.ranks.count * loss).backward()
            total += loss.detach()
        (group,) = self.optimizer.param_groups
        norm = nn.utils.clip_grad_norm_(group["params"], GRADIENT_NORM_LIMIT, foreach=True)
        group["lr"] = self.schedule.rate_at((done + 1) / self.steps_per_epoch)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.where(norm.isfinite(), total, math.nan)

    def _judge_epoch(self) -> None:
        position, tuning_loss = self.position, None
        if self.can_stop_early:
            share = self.ranks.share_of(self.tuning)
            total = self.ranks.total(_summed_loss(self.logits(self.model, share), self.labels[share]))
            tuning_loss = self._check(total.item() / self.labels[self.tuning].isfinite().sum().item())
        epoch, loss, position.loss_sum = len(position.epochs) + 1, position.loss_sum / self.steps_per_epoch, 0.0
        if tuning_loss is None or all(tuning_loss < earlier["tuning_loss"] for earlier in position.epochs):
            position.best_epoch = epoch
            self.best.load_state_dict(self.model.state_dict())
        position.epochs.append({"epoch": epoch, "loss": loss, "tuning_loss": tuning_loss})
        judged = "none" if tuning_loss is None else f"{tuning_loss:.4f}"
        log.info("Epoch %s: loss %.4f, tuning loss %s. The best is epoch %s", epoch, loss, judged, position.best_epoch)

    def _check(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise DivergedError(
                f"The loss or its gradient turned NaN after step {self.position.steps_done}, at learning rate "
                f"{self.schedule.rate:g}. No checkpoint was written. Lower the learning rate."
            )
        return loss

    @torch.no_grad()
    def logits(self, model: NotesModel, rows: Sequence[int]) -> Tensor:
        model.eval()
        with autocast(self.device):
            return torch.cat([self.labels[:0], *(model(patients) for _, patients in self._passes(rows))])

    def _passes(self, rows: Sequence[int]) -> Iterator[tuple[list[int], list[Patient]]]:
        """As many patients at a time as `tokens_per_pass` allows, and at least one."""
        own: list[int] = []
        patients: list[Patient] = []
        tokens = 0
        for row in rows:
            patient = self.examples[row]
            if own and tokens + tokens_of(patient) > self.schedule.tokens_per_pass:
                yield own, patients
                own, patients, tokens = [], [], 0
            own.append(row)
            patients.append(patient)
            tokens += tokens_of(patient)
        if own:
            yield own, patients


def _summed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels.nan_to_num(), labels.isfinite().float(), reduction="sum")
