"""Choose a learning rate from trials, by tuning loss. A trial that diverged has the loss None, and loses."""

import logging
from collections.abc import Callable, Mapping

from repbench.errors import RepbenchError

log = logging.getLogger(__name__)

Losses = Mapping[float, float | None]


def next_rate(losses: Losses) -> float | None:
    """One more step past the edge of the grid at which the best rate lies, or None if it lies inside.

    >>> next_rate({0.001: 3.0, 0.01: 2.0}), next_rate({0.001: None, 0.01: None}), next_rate({1: 3.0, 2: 2.0, 4: None})
    (0.1, 0.0001, None)
    """
    rates = sorted(losses)
    best = _best(losses) or rates[0]
    if len(rates) < 2 or rates[0] < best < rates[-1]:
        return None
    neighbour = rates[1] if best == rates[0] else rates[-2]
    beyond = float(f"{best * best / neighbour:.3g}")
    return None if rates[0] <= beyond <= rates[-1] else beyond


def extend_search(losses: Losses, max_steps: int, try_rate: Callable[[float], float | None]) -> Losses:
    """These trials, and as many more as it takes to bring the best rate inside the grid."""
    for _ in range(max_steps):
        if (rate := next_rate(losses)) is None:
            break
        log.info("The best rate is at the edge of the grid, so %g is tried too", rate)
        losses = {**losses, rate: try_rate(rate)}
    return losses


def best_rate(losses: Losses) -> float:
    """The rate with the lowest tuning loss. Warns if a better one may lie outside the grid."""
    if (best := _best(losses)) is None:
        raise RepbenchError(
            "The trials of the learning-rate search all diverged. "
            "Lower the size's learning_rates, or give learning_rate to skip the search."
        )
    log.info("Chose the learning rate %g, with tuning loss %.4f", best, losses[best])
    if next_rate(losses):
        log.warning("Warning: the best learning rate is at the edge of those tried. A better one may lie beyond it.")
    return best


def _best(losses: Losses) -> float | None:
    finished = [(loss, rate) for rate, loss in losses.items() if loss is not None]
    return min(finished)[1] if finished else None
