"""One training as a job of the workflow: resumable, and on one device or on several."""

import hashlib
import json
import logging
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from repbench.errors import DivergedError
from repbench.training.distributed import SINGLE_PROCESS, Ranks, launch_workers
from repbench.training.resume import Saver
from repbench.training.trainer import Trainer, TrainingTask

log = logging.getLogger(__name__)

WORKER_MODULE = "repbench.training.worker"


@dataclass(frozen=True)
class TaskSpec(ABC):
    """The paths and settings that a task is built from. They are JSON values, so that every worker can build it."""

    @abstractmethod
    def build(self, rate: float, seed: int, device: torch.device) -> TrainingTask:
        """The task, with its model at the initial weights."""

    @abstractmethod
    def identity(self) -> list[Any]:
        """The digests of the data, and the settings: all that the weights depend on."""


Spec = TypeVar("Spec", bound=TaskSpec)


@dataclass(frozen=True)
class TrainingJob(Generic[Spec]):
    """A task at one learning rate and seed, and where its progress is saved."""

    spec: Spec
    rate: float
    seed: int
    code: str  # The fingerprint of the job's code.
    data_name: str
    resume_folder: str
    save_every_minutes: float
    log_path: str
    tensorboard: bool = False  # Whether to write curves, to a folder beside the log.

    def run(self, devices: Sequence[torch.device]) -> Any:
        """Train with a rank on each device, or find that it has been done. Returns the trained task."""
        identity = json.dumps([*self.spec.identity(), self.rate, self.seed, self.code], sort_keys=True)
        digest = hashlib.sha256(identity.encode()).hexdigest()[:24]
        if len(devices) > 1:
            spec_class = f"{type(self.spec).__module__}:{type(self.spec).__name__}"
            worker_args = {"job": asdict(self), "spec_class": spec_class, "digest": digest}
            launch_workers(WORKER_MODULE, worker_args, devices, self.log_path)
        # After several ranks have trained, this only loads their last save.
        return self._train(digest, devices[0], SINGLE_PROCESS)

    def run_trial(self, devices: Sequence[torch.device]) -> dict[str, Any]:
        """Run as one trial of a search. To find that the rate is too high is a result, not a failure."""
        try:
            return self.run(devices).evaluate()
        except DivergedError:
            log.warning("Warning: training diverged at learning rate %g, so the search will not choose it", self.rate)
            return {"learning_rate": self.rate, "tuning_loss": None}

    @classmethod
    def run_worker(cls, worker_args: dict[str, Any], device: torch.device, ranks: Ranks) -> None:
        """Rebuild the job that `run` handed over, and train as one of its ranks."""
        spec = pkgutil.resolve_name(worker_args["spec_class"])(**worker_args["job"]["spec"])
        cls(**{**worker_args["job"], "spec": spec})._train(worker_args["digest"], device, ranks)

    def _train(self, digest: str, device: torch.device, ranks: Ranks) -> TrainingTask:
        task = self.spec.build(self.rate, self.seed, device)
        curves = f"{self.log_path.removesuffix('.log')}/rate-{self.rate:g}" if self.tensorboard else None
        saver = Saver(Path(self.resume_folder), digest, self.save_every_minutes, self.data_name)
        Trainer(task, ranks, curves).train(saver)
        return task
