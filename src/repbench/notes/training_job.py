"""One training of a model of notes as a job: resumable, and on one device or on several."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from repbench.errors import DivergedError
from repbench.io.digests import sha256
from repbench.notes.checkpoint import WEIGHTS, Blueprint, save_checkpoint
from repbench.notes.examples import LABELS, NOTES, Examples, Reading
from repbench.notes.learning import Learner, Schedule
from repbench.notes.predictions import Fitted
from repbench.notes.ragged import TOKENS
from repbench.notes.search import CANNOT_CHOOSE, NOT_SEARCHED, RATE, single_trial
from repbench.training.launch import run_on_ranks
from repbench.training.ranks import ALONE, Ranks
from repbench.training.resume import Saver

log = logging.getLogger(__name__)

RANK_PROGRAM = "repbench.notes.rank_program"
NO_TUNING = "the last epoch: the tuning split has no label"


@dataclass(frozen=True)
class NotesJob:
    """Plain values, so that it can be handed to other processes."""

    task: str
    tokens: str
    start: str | None
    training: dict[str, Any]
    seed: int
    code: str
    data_name: str
    resume_folder: str
    save_every_minutes: float

    @cached_property
    def examples(self) -> Examples:
        return Examples(Path(self.task), Path(self.tokens), Reading(**self.training["reading"]))

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint(
            self.training["model"], self.training["architecture"], Path(self.start) if self.start else None
        )

    @property
    def rate(self) -> float:
        return float(self.training["schedule"]["rate"])

    def at_rate(self, rate: float) -> Self:
        return replace(self, training={**self.training, "schedule": {**self.training["schedule"], "rate": rate}})

    def trial(self, devices: Sequence[torch.device], log_path: str) -> float | None:
        """The tuning loss, if there is one. The weights stay in the last save, where `run` finds the winner."""
        if not self.examples.can_tune():
            log.warning("Warning: %s", CANNOT_CHOOSE)
            return None
        try:
            return self._trained(devices, log_path).tuning_loss
        except DivergedError:
            log.warning("Warning: training diverged at learning rate %g, so the search will not choose it", self.rate)
            return None

    def run(self, devices: Sequence[torch.device], checkpoint: Path, log_path: str) -> Fitted:
        examples, held_out = self.examples, self.examples.in_split("held_out").tolist()
        if not examples.learnable().any():
            log.warning("Warning: no outcome has both classes in the train split, so nothing is trained")
            save_checkpoint(None, self.blueprint, examples, checkpoint, self.data_name)
            nothing = np.empty((0, len(examples.outcomes)))
            return Fitted(nothing, {}, tuning_logits=nothing, trials=single_trial(RATE, self.rate, None, NOT_SEARCHED))
        learner = self._trained(devices, log_path)
        position, notes = learner.position, {}
        if not learner.can_stop_early:
            notes = dict.fromkeys(examples.outcomes, NO_TUNING)
        elif position.best_epoch == len(position.epochs):
            log.warning("Warning: the last epoch was the best. Raise most_epochs, and the model may get better")
        save_checkpoint(learner.best, self.blueprint, examples, checkpoint, self.data_name)
        summary = {
            "parameters": learner.model.parameter_count(),
            "learning_rate": learner.schedule.rate,
            "epochs": len(position.epochs),
            "best_epoch": position.best_epoch,
            "curve": position.epochs,
        }
        logits, tuning = (learner.logits(learner.best, rows).cpu().numpy() for rows in (held_out, learner.tuning))
        trials = single_trial(RATE, self.rate, learner.tuning_loss, NOT_SEARCHED)
        return Fitted(logits, summary, notes, tuning_logits=tuning, trials=trials)

    def _trained(self, devices: Sequence[torch.device], log_path: str) -> Learner:
        identity = self._identity()
        if len(devices) > 1:
            run_on_ranks(RANK_PROGRAM, {"job": asdict(self), "identity": identity}, devices, log_path)
        # After several ranks, this finds their last save.
        return self.learn(identity, devices[0])

    def learn(self, identity: str, device: torch.device, ranks: Ranks = ALONE) -> Learner:
        torch.manual_seed(self.seed)
        model = self.blueprint.build(self.examples).to(device)
        learner = Learner(model, self.examples, Schedule(**self.training["schedule"]), self.seed, ranks)
        # Only one process may train into a folder, and trials run side by side.
        learner.learn(
            Saver(Path(self.resume_folder, f"rate-{self.rate}"), identity, self.save_every_minutes, self.data_name)
        )
        return learner

    def _identity(self) -> str:
        files = [Path(self.task, NOTES), Path(self.task, LABELS), Path(self.tokens, TOKENS)]
        if start := self.blueprint.start:
            files += sorted(start.glob("*.json")) + sorted(start.glob(f"*{Path(WEIGHTS).suffix}")) or [start]
        if self.blueprint.model == "han":
            files += Path(self.tokens).glob("*.parquet")
        decisive = json.dumps([list(map(sha256, files)), self.training, self.seed, self.code], sort_keys=True)
        return hashlib.sha256(decisive.encode()).hexdigest()[:24]
