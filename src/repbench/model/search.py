"""Choose a learning rate from trials, by tuning loss."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from repbench.errors import RepbenchError

log = logging.getLogger(__name__)


def best_rate(trials: Sequence[Mapping[str, Any]]) -> float:
    """A trial that diverged has no loss, and loses."""
    finished = [trial for trial in trials if trial["tuning_loss"] is not None]
    if not finished:
        raise RepbenchError(
            "The trials of the learning-rate search all diverged. "
            "Lower the size's learning_rates, or give learning_rate to skip the search."
        )
    best = min(finished, key=lambda trial: (trial["tuning_loss"], trial["learning_rate"]))
    log.info("Chose the learning rate %g, with tuning loss %.4f", best["learning_rate"], best["tuning_loss"])
    return float(best["learning_rate"])
