"""The ways to show a model time: tokens for the gaps between events, positions that follow the clock, or neither."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

# In microseconds.
MINUTE = 60_000_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MONTH = 36525 * DAY // 1200
# Every arm keeps room in its context for a token at each gap this long, so that all arms read the same events.
MIN_GAP = 5 * MINUTE

PAPER_GAPS = {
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


@dataclass(frozen=True)
class TimeEncoding:
    """`gaps` has each time token's name and the shortest gap that it marks.

    `positions` turns the minutes of one sequence's tokens into their RoPE positions. A position may not depend on later
    tokens. Without it, positions count the tokens.
    """

    gaps: Mapping[str, int] = field(default_factory=dict)
    positions: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        edges = list(self.gaps.values())
        if edges and (edges[0] < MIN_GAP or edges != sorted(set(edges))):
            raise ValueError("The gaps of a time encoding must ascend, from 5 minutes or more.")

    @property
    def token_names(self) -> list[str]:
        return [f"[GAP {name}]" for name in self.gaps]


TIME_ENCODINGS = {
    "order": TimeEncoding(),
    "tokens": TimeEncoding(gaps=PAPER_GAPS),
    "rope": TimeEncoding(positions=lambda minutes: minutes),
}
