"""One training as a job: resumable, and on one device or on several through torchrun."""

import hashlib
import json
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from repbench.errors import RepbenchError
from repbench.model.learning import DivergedError
from repbench.model.pretrain import Trained, pretrain
from repbench.model.resume import Saver, StoppedError
from repbench.model.settings import Training
from repbench.timelines import Timelines

ERRORS = {error.__name__: error for error in (DivergedError, StoppedError, RepbenchError)}
RANK_PROGRAM = "repbench.model.rank_program"
SECONDS_TO_SAVE = 600
ORDERS, FAILURE = "orders.json", "failure.json"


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
            self._train_on_ranks(identity, devices)
        # After several ranks, this finds their last save and has only the tuning split left to score.
        return pretrain(timelines, training, self.rate, self.seed, devices[0], self.saver(identity))

    def saver(self, identity: str) -> Saver:
        return Saver(Path(self.resume_folder), identity, self.save_every_minutes, self.data_name)

    def _train_on_ranks(self, identity: str, devices: Sequence[torch.device]) -> None:
        from torch.distributed import run as torchrun
        from torch.distributed.elastic.multiprocessing import SignalException
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

        # It would print a traceback for a signal, and again for each rank that has already explained itself.
        logging.getLogger("torch.distributed").setLevel(logging.CRITICAL)
        # In a conda environment, only this process has been told where the package is.
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        threads = max(1, torch.get_num_threads() // len(devices))
        orders = {"job": asdict(self), "identity": identity, "devices": list(map(str, devices)), "threads": threads}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, ORDERS).write_text(json.dumps(orders), encoding="utf-8")
            options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={len(devices)}"]
            options += [f"--log-dir={folder}", f"--shutdown-timeout={SECONDS_TO_SAVE}"]
            try:
                torchrun.run(torchrun.parse_args([*options, "-m", RANK_PROGRAM, folder]))
            except (ChildFailedError, SignalException) as error:
                if not Path(folder, FAILURE).exists():
                    cause = "a signal" if isinstance(error, SignalException) else "a failure; see the lines above"
                    raise RepbenchError(f"The ranks ended by {cause}. A new attempt uses their last save.") from None
                kind, message = json.loads(Path(folder, FAILURE).read_bytes())
                raise ERRORS[kind](message) from None
