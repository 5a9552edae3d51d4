"""The training loop, for events and for notes.

The step number fixes the learning rate and the data order, so resuming needs little more than that number.
"""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from repbench.errors import DivergedError
from repbench.training.compilation import compiled
from repbench.training.device import autocast
from repbench.training.distributed import SINGLE_PROCESS, Ranks, no_gradient_sync
from repbench.training.progress import Progress, curves
from repbench.training.resume import Saver, StoppedError

log = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 1.0


class TrainingTask(ABC):
    """What a `Trainer` trains: a model with its data, loss and schedule. Steps are numbered from 0."""

    model: nn.Module
    optimizers: list[torch.optim.Optimizer]
    peak_rate: float
    max_steps: int
    flops: float = 0  # Of all steps. It decides whether compiling is worth its time.
    gains_from_cpu_bfloat16 = False  # Small matrix products are slower in it.
    has_unused_weights = False  # If so, ranks must not wait for their gradients.

    @abstractmethod
    def examples_at(self, step: int) -> list[Any]:
        """The examples of one step, for all ranks together."""

    @abstractmethod
    def batches(self, examples: list[Any]) -> list[Any]:
        """Split examples into batches that each fit one forward pass."""

    @abstractmethod
    def target_counts(self, batch: Any) -> Tensor:
        """How many targets the batch has, for each term of the loss."""

    @abstractmethod
    def loss(self, model: nn.Module, batch: Any, target_counts: Tensor) -> Tensor:
        """The batch's part of the step's mean loss. `target_counts` are those of the whole step."""

    @abstractmethod
    def rate_at(self, step: int) -> float:
        """The learning rate of one step."""

    def before_step(self, step: int, ranks: Ranks) -> None:  # noqa: B027
        """Prepare a step, for example by seeding its dropout."""

    @abstractmethod
    def after_step(self, step: int, examples: list[Any], loss: float, ranks: Ranks) -> None:
        """Record a step. It is called on every rank."""

    @abstractmethod
    def evaluate(self) -> dict[str, Any]:
        """The result of the finished training, with at least `learning_rate` and `tuning_loss`."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """What `after_step` has recorded, as JSON values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up a saved `state_dict`."""

    @property
    def saved_weights(self) -> nn.Module:
        """All the weights that a resumed training needs."""
        return self.model

    @property
    def stopped_early(self) -> bool:
        return False


class Step(NamedTuple):
    """One step's data, ready on the device."""

    examples: list[Any]
    batches: list[Any]  # Of this rank's shard.
    weight: int  # 0 if the shard was empty, and the batches only stand in for it.


class Trainer:
    """Takes a task's steps, with gradient accumulation and clipping, on one rank of one or more."""

    def __init__(self, task: TrainingTask, ranks: Ranks = SINGLE_PROCESS, tensorboard: str | None = None) -> None:
        self.task, self.ranks = task, ranks
        self.tensorboard = tensorboard if ranks.rank == 0 else None  # The folder for its curves.
        self.device = next(task.model.parameters()).device
        self.steps_done = 0

    @property
    def is_finished(self) -> bool:
        return self.steps_done >= self.task.max_steps or self.task.stopped_early

    def train(self, saver: Saver | None = None) -> None:
        """Train to the end. With a saver, start from its last save, and save on its timer and on a signal."""
        task = self.task
        with saver.catching_signals(is_writer=self.ranks.rank == 0) if saver else nullcontext():
            # Until every rank catches signals, one would kill a rank, and the others with it.
            self.ranks.barrier()
            if saver and (saved := saver.restore(task.saved_weights, task.optimizers)):
                self.steps_done = saved.pop("steps_done")
                task.load_state_dict(saved)
                if self.is_finished:
                    log.info("This training is finished in %s, so it is not repeated", saver.path)
                    return
                log.info("Resuming after step %s", self.steps_done)
            with compiled(self.device, task.flops), curves(self.tensorboard, self.steps_done) as record:
                self._take_remaining_steps(saver, record)

    def _take_remaining_steps(self, saver: Saver | None, record: Callable[[int, float, float], None]) -> None:
        task, ranks = self.task, self.ranks
        parameters = sum(parameter.numel() for parameter in task.model.parameters() if parameter.requires_grad)
        where = f"{ranks.world_size} ranks of {self.device.type}" if ranks.world_size > 1 else self.device
        log.info(
            "%s parameters, up to %s steps at rate %g on %s", f"{parameters:,}", task.max_steps, task.peak_rate, where
        )
        model, progress = (
            ranks.wrap(task.model, task.has_unused_weights),
            Progress(task.max_steps, "step", self.steps_done),
        )
        steps = (self.load(task.examples_at(number)) for number in range(self.steps_done, task.max_steps))
        next_step = next(steps, None)
        while (step := next_step) and not self.is_finished:
            local_loss = self.step(model, step)
            # A GPU is at work on this step until its loss is read, which leaves time to load the next.
            next_step = next(steps, None)
            loss, must_save, must_stop = self._synchronize(local_loss, saver)
            if not math.isfinite(loss):
                raise DivergedError(
                    f"The loss or its gradient turned NaN at step {self.steps_done + 1} of {task.max_steps}, at "
                    f"learning rate {task.peak_rate:g}. No checkpoint was written. Lower the learning rate."
                )
            record(self.steps_done + 1, loss, task.rate_at(self.steps_done))
            task.after_step(self.steps_done, step.examples, loss, ranks)
            self.steps_done += 1
            progress.report(self.steps_done, loss)
            if saver and (must_save or must_stop or self.is_finished):
                self._save(saver)
            if must_stop:
                raise StoppedError(
                    f"A signal stopped the training after step {self.steps_done} of {task.max_steps}. "
                    "It is saved, and the next attempt or the same command goes on from there."
                )

    def load(self, examples: list[Any]) -> Step:
        """Batch this rank's shard of a step's examples."""
        shard = self.ranks.shard(examples)
        # An epoch's last step can leave a rank nothing. It must still take part in the exchange of gradients.
        return Step(examples, self.task.batches(shard or examples[:1]), weight=int(bool(shard)))

    def step(self, model: nn.Module, step: Step) -> Tensor:
        """Update the weights once. Returns this rank's part of the loss, or NaN if the gradient is not finite.

        Every target of the step weighs the same, however the step is split into batches and among ranks.
        """
        task, ranks = self.task, self.ranks
        task.before_step(self.steps_done, ranks)
        local_counts = step.weight * torch.stack([task.target_counts(batch) for batch in step.batches]).sum(dim=0)
        counts, local_loss = ranks.all_reduce(local_counts).clamp(min=1), torch.zeros((), device=self.device)
        for batch in step.batches:
            # Ranks may have different numbers of batches, so they exchange gradients only after the last.
            with nullcontext() if batch is step.batches[-1] else no_gradient_sync(model):
                with autocast(self.device, task.gains_from_cpu_bfloat16):
                    loss = step.weight * task.loss(model, batch, counts)
                # The ranks' gradients are averaged, and we want their sum.
                (ranks.world_size * loss).backward()
            local_loss += loss.detach()
        norm = nn.utils.clip_grad_norm_(task.model.parameters(), MAX_GRADIENT_NORM, foreach=True)
        for optimizer in task.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = task.rate_at(self.steps_done)
            optimizer.step()
            optimizer.zero_grad()
        return torch.where(norm.isfinite(), local_loss, math.nan)

    def _synchronize(self, local_loss: Tensor, saver: Saver | None) -> list[float]:
        """The step's loss, whether to save and whether to stop. Clocks and signals differ, and all must act as one."""
        flags = [saver.is_due and self.ranks.rank == 0, saver.must_stop] if saver else [0, 0]
        return self.ranks.all_reduce(torch.cat([local_loss[None], local_loss.new_tensor(flags)])).tolist()

    def _save(self, saver: Saver) -> None:
        if self.ranks.rank == 0:
            optimizers = [] if self.is_finished else self.task.optimizers
            saver.save(self.task.saved_weights, optimizers, {"steps_done": self.steps_done, **self.task.state_dict()})
        self.ranks.barrier()
