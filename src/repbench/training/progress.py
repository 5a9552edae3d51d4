"""Progress as separate lines, which read well in a log and among the output of other jobs."""

import logging
import time

from tqdm import tqdm

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 15


class Progress:
    """Logs a progress bar now and then, and at the end."""

    def __init__(self, total: int, unit: str, done_before: int = 0) -> None:
        self.total, self.unit, self.done_before = total, unit, done_before
        self.started = self.last_line = time.monotonic()

    def report(self, done: int, remark: str | None = None) -> None:
        now = time.monotonic()
        if done == self.total or now - self.last_line >= SECONDS_BETWEEN_LINES:
            self.last_line = now
            meter = tqdm.format_meter(
                done,
                self.total,
                now - self.started,
                ascii=True,
                unit=self.unit,
                postfix=remark,
                initial=self.done_before,
            )
            log.info("%s", meter)
