"""Save a training in progress, on a timer and on a signal, so that it can go on as if it had never stopped."""

import json
import logging
import signal
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import atomic_write, try_lock

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StoppedError(RepbenchError):
    """A signal ended the training, after it had saved."""


class Saver:
    """Writes and reads one training's save.

    `identity` is a digest of all that decides the result. It names the file, so no other training reads it.
    """

    def __init__(self, folder: Path, identity: str, every_minutes: float, data_name: str) -> None:
        self.path = folder / f"{identity}.safetensors"
        self.identity, self.every_minutes, self.data_name = identity, every_minutes, data_name
        self.must_stop = False
        self._saved_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= 60 * self.every_minutes

    @contextmanager
    def catching_signals(self, is_writer: bool) -> Iterator[None]:
        """Lock the folder, and let a signal only set `must_stop`. Slurm's second signal must not end a save."""
        with ExitStack() as stack:
            if is_writer and not stack.enter_context(try_lock(self.path.with_name(".lock"))):
                raise RepbenchError(
                    f"Another process is still training into {self.path.parent}, probably a job of an earlier run. "
                    "Stop it or let it finish, then run the same command again."
                )
            for number in STOP_SIGNALS:
                stack.callback(signal.signal, number, signal.signal(number, self._ask_to_stop))
            self._saved_at = time.monotonic()
            yield

    def _ask_to_stop(self, *_: Any) -> None:
        self.must_stop = True

    def save(self, model: nn.Module, optimizers: Sequence[Optimizer], position: dict[str, Any]) -> None:
        """Write the weights, the optimizers' and the random state, and the trainer's `position` in the run."""
        tensors = {f"model/{name}": parameter.detach() for name, parameter in model.named_parameters()}
        for number, optimizer in enumerate(optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{number}/{index}/{name}": value for name, value in state.items()}
        tensors["random/cpu"] = torch.get_rng_state()
        if (device := next(model.parameters()).device).type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state(device)
        header = {**storage.stamp("resume", self.data_name), "identity": self.identity, "position": position}
        with atomic_write(self.path) as partial:
            save_file(tensors, partial, {"repbench": json.dumps(header)})
        self._saved_at = time.monotonic()

    def restore(self, model: nn.Module, optimizers: Sequence[Optimizer]) -> dict[str, Any] | None:
        """Load the save into the model and the optimizers, and return its position. None if there is no save."""
        if not self.path.exists():
            if any(self.path.parent.glob("[!.]*.safetensors")):
                log.info("The saved training has other settings, data or code, so this one starts afresh")
            return None
        position, tensors = self._read()
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                parameter.copy_(tensors["model"][name])
        for number, optimizer in enumerate(optimizers):
            states: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in tensors[f"optimizer{number}"].items():
                index, name = key.split("/")
                states[int(index)][name] = value
            optimizer.load_state_dict({**optimizer.state_dict(), "state": states})
        torch.set_rng_state(tensors["random"]["cpu"])
        if (device := next(model.parameters()).device).type == "cuda" and "cuda" in tensors["random"]:
            torch.cuda.set_rng_state(tensors["random"]["cuda"], device)
        return position

    def _read(self) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]]:
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(self.path, "pt") as file:
                header = json.loads((file.metadata() or {}).get("repbench", "{}"))
                for key in file.keys():  # noqa: SIM118  # It is no dict, and can't be iterated.
                    part, name = key.split("/", 1)
                    tensors[part][name] = file.get_tensor(key).clone()
        except SafetensorError:
            raise RepbenchError(f"{self.path} is damaged. Delete it, and the training starts afresh.") from None
        storage.check_stamp(header, "resume", self.path)
        if header["identity"] != self.identity:
            raise RepbenchError(f"{self.path} was saved by a training with other settings. Delete it.")
        return header["position"], tensors
