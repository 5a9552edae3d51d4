"""One training as a job: resumable, and on one device or on several through torchrun."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from repbench.io.timelines import Timelines
from repbench.model.pretrain import Trained, pretrain
from repbench.model.settings import Training
from repbench.training.launch import run_on_ranks
from repbench.training.resume import Saver

RANK_PROGRAM = "repbench.model.rank_program"


@dataclass(frozen=True)
class TrainingJob:
    """Plain values, so that it can be handed to other processes."""

    timelines: list[str]
    training: dict[str, Any]
    rate: float
    seed: int
    code: str
    data_name: str
    resume_folder: str
    save_every_minutes: float
    log: str

    def run(self, devices: Sequence[torch.device]) -> Trained:
        timelines, training = Timelines.open(self.timelines), Training.from_plain(self.training)
        decisive = json.dumps([timelines.digest(), asdict(training), self.rate, self.seed, self.code], sort_keys=True)
        identity = hashlib.sha256(decisive.encode()).hexdigest()[:24]
        if len(devices) > 1:
            run_on_ranks(RANK_PROGRAM, {"job": asdict(self), "identity": identity}, devices, self.log)
        # After several ranks, this finds their last save and has only the tuning split left to score.
        return pretrain(timelines, training, self.rate, self.seed, devices[0], self.saver(identity))

    def saver(self, identity: str) -> Saver:
        return Saver(Path(self.resume_folder), identity, self.save_every_minutes, self.data_name)
