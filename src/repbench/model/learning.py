"""The training loop. The schedule and the order of the data follow from the step, so a position is little more."""

import logging
import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from repbench.errors import DivergedError
from repbench.io.timelines import PAD, Timeline, Timelines
from repbench.model.batching import Batch, runs_within
from repbench.model.network import initial_model
from repbench.model.schedule import schedule_of
from repbench.model.settings import Training
from repbench.training.compilation import compiled
from repbench.training.device import autocast
from repbench.training.optimizers import build_optimizers
from repbench.training.progress import Progress
from repbench.training.ranks import ALONE, Ranks, gradients_kept_local
from repbench.training.resume import Saver, StoppedError

log = logging.getLogger(__name__)

GRADIENT_NORM_LIMIT = 1.0
MOST_LOGGED_POINTS = 1000


@dataclass
class Position:
    steps_done: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    losses_since_point: list[float] = field(default_factory=list)


class Step(NamedTuple):
    sequences: list[Timeline]
    batches: list[Batch]  # Of this rank's share.
    weight: int


class Learner:
    def __init__(
        self,
        timelines: Timelines,
        training: Training,
        rate: float,
        seed: int,
        device: torch.device,
        ranks: Ranks = ALONE,
    ) -> None:
        self.training, self.rate, self.device, self.ranks = training, rate, device, ranks
        self.model = initial_model(training.architecture, timelines.layout, seed).to(device)
        self.optimizers = build_optimizers(self.model, training, rate)
        self.schedule = schedule_of(timelines, training, seed)
        self.steps = self.schedule.steps
        self.position = Position()
        self.token_counts = np.zeros(timelines.layout.vocab_size, dtype=np.int64)

    def learn(self, saver: Saver | None = None) -> None:
        with saver.watching(is_writer=self.ranks.own == 0) if saver else nullcontext():
            # Until every rank is watching, a signal would kill one, and the others with it.
            self.ranks.wait_for_all()
            if saver and (saved := saver.restore(self.model, self.optimizers)):
                self.token_counts[:], self.position = saved.pop("token_counts"), Position(**saved)
            if self.position.steps_done < len(self.steps):
                with compiled(self.device, self.schedule.flops):
                    self.take_remaining_steps(saver)
            elif saver:
                log.info("This training is finished in %s, so it is not repeated", saver.path)

    def take_remaining_steps(self, saver: Saver | None = None) -> None:
        position, total = self.position, len(self.steps)
        where = f"{self.ranks.count} ranks of {self.device.type}" if self.ranks.count > 1 else self.device
        log.info(
            "%s parameters, %s steps at rate %g on %s", f"{self.model.parameter_count():,}", total, self.rate, where
        )
        if position.steps_done:
            log.info("Resuming after step %s", position.steps_done)
        replica, progress = self.ranks.replicate(self.model), Progress(total, "step", position.steps_done)
        upcoming = (self._loaded([epoch[i] for i in indices]) for epoch, indices in self.steps[position.steps_done :])
        following = next(upcoming, None)
        while step := following:
            rate = self.rate * (1 - position.steps_done / total)
            own_loss = self._step(replica, step, rate)
            # A GPU is still at work on this step, until its loss is read.
            following = next(upcoming, None)
            loss, is_due, must_stop = self.ranks.agree(own_loss, saver)
            self._record(step.sequences, rate, loss)
            progress.report(position.steps_done, f"loss {loss:.3f}")
            if saver and (is_due or must_stop or position.steps_done == total):
                self._save(saver)
            if must_stop:
                raise StoppedError.after(f"step {position.steps_done} of {total}")

    def _loaded(self, sequences: list[Timeline]) -> Step:
        share = self.ranks.share_of(sequences)
        # An epoch's last step can leave a rank nothing. It must still take part in the exchange of gradients.
        return Step(sequences, list(batches_of(share or sequences[:1], self.training, self.device)), int(bool(share)))

    def _step(self, replica: torch.nn.Module, step: Step, rate: float) -> torch.Tensor:
        """This rank's part of the loss, or NaN if the gradient is not finite.

        Every target of the step weighs the same, however it is split into batches and among ranks.
        """
        _, batches, weight = step
        own_counts = weight * torch.stack([self.model.target_counts(batch) for batch in batches]).sum(dim=0)
        counts, total = self.ranks.total(own_counts).clamp(min=1), torch.zeros((), device=self.device)
        for batch in batches:
            with nullcontext() if batch is batches[-1] else gradients_kept_local(replica):
                with autocast(self.device):
                    loss = weight * (replica(batch) / counts).sum()
                # The ranks' gradients are averaged, and we want their sum.
                (self.ranks.count * loss).backward()
            total += loss.detach()
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), GRADIENT_NORM_LIMIT, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        return torch.where(norm.isfinite(), total, math.nan)

    def _record(self, sequences: list[Timeline], rate: float, loss: float) -> None:
        position, total = self.position, len(self.steps)
        position.steps_done += 1
        if not math.isfinite(loss):
            raise DivergedError(
                f"The loss or its gradient turned NaN at step {position.steps_done} of {total}, at learning rate "
                f"{self.rate:g}. No checkpoint was written. Lower the learning rate."
            )
        for sequence in sequences:
            np.add.at(self.token_counts, sequence.tokens, 1)
        self.token_counts[PAD] = 0
        recent = position.losses_since_point
        recent.append(loss)
        if position.steps_done % math.ceil(total / MOST_LOGGED_POINTS) == 0 or position.steps_done == total:
            point = {"step": position.steps_done, "tokens": int(self.token_counts.sum()), "rate": rate}
            position.curve.append({**point, "loss": sum(recent) / len(recent)})
            recent.clear()

    def _save(self, saver: Saver) -> None:
        if self.ranks.own == 0:
            optimizers = self.optimizers if self.position.steps_done < len(self.steps) else []
            saver.save(self.model, optimizers, {**asdict(self.position), "token_counts": self.token_counts.tolist()})
        self.ranks.wait_for_all()


def batches_of(sequences: list[Timeline], training: Training, device: torch.device) -> Iterator[Batch]:
    """Short sequences share a pass, as long as it holds no more tokens than `per_batch` full ones."""
    architecture = training.architecture
    for run in runs_within([sequence.length for sequence in sequences], training.per_batch * architecture.context):
        yield Batch.of(sequences[run.start : run.stop], architecture.minute_positions, device)
