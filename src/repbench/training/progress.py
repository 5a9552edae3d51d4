"""Log how far a long job has come, and write a training's curves for TensorBoard if that is asked for."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

from repbench.io.logs import progress_line

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10


class Progress:
    """Logs a line now and then, and at the end. The console and `repbench status` show the latest."""

    def __init__(self, total: int, unit: str, done_before: int = 0) -> None:
        self.total, self.unit, self.done_before = total, unit, done_before
        self.started = self.last_line = time.monotonic()
        self.losses: list[float] = []

    def report(self, done: int, loss: float | None = None) -> None:
        """A line has the mean loss since the line before."""
        now = time.monotonic()
        if loss is not None:
            self.losses.append(loss)
        if done == self.total or now - self.last_line >= SECONDS_BETWEEN_LINES:
            place = f"{self.unit} {done:,} of {self.total:,}"
            if self.losses:
                place += f", loss {fmean(self.losses):.3f}"
            self.last_line, self.losses = now, []
            seconds_each = (now - self.started) / max(1, done - self.done_before)
            log.info("%s", progress_line(place, seconds_each * (self.total - done)))


@contextmanager
def curves(folder: str | None, steps_done: int) -> Iterator[Callable[[int, float, float], None]]:
    """Yield a function that records a step with its loss and learning rate. Without a folder it does nothing."""
    if not folder:
        yield lambda step, loss, rate: None
        return
    from torch.utils.tensorboard import SummaryWriter

    # What an earlier attempt recorded after its last save is hidden.
    with SummaryWriter(folder, purge_step=steps_done + 1, flush_secs=SECONDS_BETWEEN_LINES) as writer:

        def record(step: int, loss: float, rate: float) -> None:
            writer.add_scalar("loss", loss, step)
            writer.add_scalar("learning_rate", rate, step)

        yield record
