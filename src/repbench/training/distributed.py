"""Data-parallel training: start a worker for each device through torchrun, and communicate between their ranks."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from repbench.errors import DivergedError, RepbenchError
from repbench.io.logs import job_logging
from repbench.training.resume import StoppedError

ERRORS = {error.__name__: error for error in (DivergedError, StoppedError, RepbenchError)}
SECONDS_TO_SAVE = 600
ARGS_FILE, FAILURE_FILE = "worker_args.json", "failure.json"


@dataclass(frozen=True)
class Ranks:
    """This process's place among those that train one model. Alone, it is rank 0 of 1, and nothing is sent."""

    rank: int = 0
    world_size: int = 1

    def shard(self, examples: list[Any]) -> list[Any]:
        return examples[self.rank :: self.world_size]

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Sum the tensor over all ranks, in place."""
        if self.world_size > 1:
            torch.distributed.all_reduce(tensor)
        return tensor

    def barrier(self) -> None:
        if self.world_size > 1:
            torch.distributed.barrier()

    def wrap(self, model: nn.Module, has_unused_weights: bool = False) -> nn.Module:
        if self.world_size == 1:
            return model
        return DistributedDataParallel(model, gradient_as_bucket_view=True, find_unused_parameters=has_unused_weights)


SINGLE_PROCESS = Ranks()


def no_gradient_sync(model: nn.Module) -> AbstractContextManager[None]:
    return model.no_sync() if isinstance(model, DistributedDataParallel) else nullcontext()


def launch_workers(module: str, worker_args: Mapping[str, Any], devices: Sequence[torch.device], log_path: str) -> None:
    """Run the module once for each device, and wait. It gets `worker_args` from `worker_process`."""
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    # It would print a traceback for a signal, and again for each rank that has already explained itself.
    logging.getLogger("torch.distributed").setLevel(logging.CRITICAL)
    # In a conda environment, only this process has been told where the package is.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    # torchrun 2.11 would refuse --shutdown-timeout. It ignores this, and gives the ranks 30 seconds.
    os.environ["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"] = str(SECONDS_TO_SAVE)
    threads = max(1, torch.get_num_threads() // len(devices))
    worker_args = {**worker_args, "devices": list(map(str, devices)), "threads": threads, "log": log_path}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ARGS_FILE).write_text(json.dumps(worker_args), encoding="utf-8")
        options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={len(devices)}"]
        try:
            torchrun.run(torchrun.parse_args([*options, f"--log-dir={folder}", "-m", module, folder]))
        except (ChildFailedError, SignalException) as error:
            if not Path(folder, FAILURE_FILE).exists():
                cause = "a signal" if isinstance(error, SignalException) else "a failure; see the lines above"
                raise RepbenchError(f"The ranks ended by {cause}. A new attempt uses their last save.") from None
            kind, message = json.loads(Path(folder, FAILURE_FILE).read_bytes())
            raise ERRORS[kind](message) from None


@contextmanager
def worker_process(folder: Path) -> Iterator[tuple[dict[str, Any], torch.device, Ranks]]:
    """Join the other ranks. A failure that a user can act on is handed to the process that launched them."""
    worker_args = json.loads((folder / ARGS_FILE).read_bytes())
    ranks = Ranks(int(os.environ["RANK"]), len(worker_args["devices"]))
    device = torch.device(worker_args["devices"][ranks.rank])
    torch.set_num_threads(worker_args["threads"])
    with job_logging(worker_args["log"]):
        if ranks.rank:
            logging.getLogger("repbench").setLevel(logging.ERROR)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield worker_args, device, ranks
        except RepbenchError as error:
            # Several ranks may fail at once, so each writes its own file and renames it.
            failure = folder / f"rank-{ranks.rank}"
            failure.write_text(json.dumps([type(error).__name__, str(error)]), encoding="utf-8")
            failure.replace(folder / FAILURE_FILE)
            sys.exit(1)
        torch.distributed.destroy_process_group()
