"""Run one training on several devices, through torchrun. It starts a program for each rank."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed

from repbench.errors import DivergedError, RepbenchError
from repbench.io.logs import job_logging
from repbench.training.ranks import Ranks
from repbench.training.resume import StoppedError

ERRORS = {error.__name__: error for error in (DivergedError, StoppedError, RepbenchError)}
SECONDS_TO_SAVE = 600
ORDERS, FAILURE = "orders.json", "failure.json"


def run_on_ranks(program: str, orders: Mapping[str, Any], devices: Sequence[torch.device], log_path: str) -> None:
    """`program` is a module that takes up the orders with `as_rank`."""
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
    orders = {**orders, "devices": list(map(str, devices)), "threads": threads, "log": log_path}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ORDERS).write_text(json.dumps(orders), encoding="utf-8")
        options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={len(devices)}"]
        try:
            torchrun.run(torchrun.parse_args([*options, f"--log-dir={folder}", "-m", program, folder]))
        except (ChildFailedError, SignalException) as error:
            if not Path(folder, FAILURE).exists():
                cause = "a signal" if isinstance(error, SignalException) else "a failure; see the lines above"
                raise RepbenchError(f"The ranks ended by {cause}. A new attempt uses their last save.") from None
            kind, message = json.loads(Path(folder, FAILURE).read_bytes())
            raise ERRORS[kind](message) from None


@contextmanager
def as_rank(folder: Path) -> Iterator[tuple[dict[str, Any], torch.device, Ranks]]:
    """Join the other ranks. A failure that a user can act on is handed to the process that started them."""
    orders = json.loads((folder / ORDERS).read_bytes())
    ranks = Ranks(int(os.environ["RANK"]), len(orders["devices"]))
    device = torch.device(orders["devices"][ranks.own])
    torch.set_num_threads(orders["threads"])
    with job_logging(orders["log"]):
        if ranks.own:
            logging.getLogger("repbench").setLevel(logging.ERROR)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        try:
            yield orders, device, ranks
        except RepbenchError as error:
            own = folder / f"rank-{ranks.own}"
            own.write_text(json.dumps([type(error).__name__, str(error)]), encoding="utf-8")
            own.replace(folder / FAILURE)
            sys.exit(1)
        torch.distributed.destroy_process_group()
