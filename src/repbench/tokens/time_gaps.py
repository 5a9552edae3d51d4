"""Time tokens mark the gap before an event."""

import numpy as np
from numpy.typing import NDArray

MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MONTH = 36525 * DAY // 1200

LOWER_EDGES = {
    "5m": 5 * MINUTE,
    "15m": 15 * MINUTE,
    "1h": HOUR,
    "2h": 2 * HOUR,
    "6h": 6 * HOUR,
    "12h": 12 * HOUR,
    "1d": DAY,
    "3d": 3 * DAY,
    "1w": 7 * DAY,
    "2w": 14 * DAY,
    "1mo": MONTH,
    "3mo": 3 * MONTH,
    "6mo": 6 * MONTH,
}
SHORTEST_GAP = min(LOWER_EDGES.values())
TIME_TOKENS = tuple(f"[GAP {name}]" for name in LOWER_EDGES)


def gap_classes(gaps: NDArray[np.int64]) -> NDArray[np.int64]:
    """The time token for each gap in microseconds, counted from 0, or -1 for a gap too short to mark."""
    return np.searchsorted(list(LOWER_EDGES.values()), gaps, side="right") - 1
