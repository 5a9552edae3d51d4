"""The two recipes' ways to cut timelines into one epoch of training sequences."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from repbench.io.timelines import CONTINUE, PAD, Timeline, Timelines

Sizes = tuple[NDArray[np.int64], NDArray[np.int64]]

MEAN_PAD_RUN = 7
MAX_WINDOWS = 128


class Example(NamedTuple):
    """A training sequence, and the rest of its admission, which only a forecast's targets read."""

    sequence: Timeline
    rest: Timeline


class Epoch(Protocol):
    """One pass over a split, as a list of sequences that are made on demand."""

    tokens_left_out: int

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Timeline: ...

    def rest(self, index: int) -> Timeline:
        """What follows a sequence in the admission that it ends in."""

    def sizes(self) -> Sizes:
        """Each sequence's length, and how many of its tokens are not PAD."""


class Packed:
    """Shuffled admissions in one stream, with a run of PAD between them, cut into blocks."""

    tokens_left_out = 0

    def __init__(self, timelines: Timelines, rows: NDArray[np.intp], context: int, rng: np.random.Generator) -> None:
        self.timelines, self.context = timelines, context
        self.rows = rng.permutation(rows)
        self.pads = rng.poisson(MEAN_PAD_RUN, len(rows))
        self.pads[-1:] = 0
        self.starts = np.concatenate([[0], np.cumsum(timelines.lengths[self.rows] + self.pads)])

    def __len__(self) -> int:
        return -(-int(self.starts[-1]) // self.context)

    def __getitem__(self, index: int) -> Timeline:
        start, end = index * self.context, min((index + 1) * self.context, self.starts[-1])
        parts = []
        for place in range(np.searchsorted(self.starts, start, side="right") - 1, np.searchsorted(self.starts, end)):
            timeline, at = self.timelines[self.rows[place]], self.starts[place]
            parts.append(timeline.part(max(start - at, 0), end - at))
            pads = min(self.starts[place + 1], end) - max(at + timeline.length, start)
            parts.append(Timeline.filler(PAD, max(pads, 0), timeline.minutes[-1]))
        return Timeline.join(parts)

    def rest(self, index: int) -> Timeline:
        end = min((index + 1) * self.context, self.starts[-1])
        place = np.searchsorted(self.starts, end) - 1
        timeline = self.timelines[self.rows[place]]
        return timeline.part(end - self.starts[place], timeline.length)

    def sizes(self) -> Sizes:
        edges, lengths = np.minimum(np.arange(len(self) + 1) * self.context, self.starts[-1]), self.timelines.lengths
        place = np.searchsorted(self.starts[:-1], edges, side="right") - 1
        pads_before = (np.cumsum(self.pads) - self.pads)[place]
        pads_before += np.maximum(edges - self.starts[place] - lengths[self.rows[place]], 0)
        return np.diff(edges), np.diff(edges - pads_before)


class Windowed:
    """Shuffled windows that each come from one admission. All but its first open with [CONTINUE]."""

    def __init__(self, timelines: Timelines, rows: NDArray[np.intp], context: int, rng: np.random.Generator) -> None:
        self.timelines, self.context = timelines, context
        windows, self.tokens_left_out = [], 0
        for row in rows.tolist():
            length = int(timelines.lengths[row])
            starts = [0, *range(context, length, context - 1)]
            if len(starts) > MAX_WINDOWS:
                # The first and the last are kept, so each one left out is a full continuation.
                self.tokens_left_out += (len(starts) - MAX_WINDOWS) * (context - 1)
                starts = [starts[i] for i in np.linspace(0, len(starts) - 1, MAX_WINDOWS).round().astype(int)]
            windows += [(row, start) for start in starts]
        self.windows = rng.permutation(np.array(windows, dtype=np.int64).reshape(-1, 2))

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Timeline:
        row, start = self.windows[index]
        timeline = self.timelines[row]
        if start == 0:
            return timeline.part(0, self.context)
        opening = Timeline.filler(CONTINUE, 1, timeline.minutes[start])
        return Timeline.join([opening, timeline.part(start, start + self.context - 1)])

    def rest(self, index: int) -> Timeline:
        row, start = self.windows[index]
        timeline = self.timelines[row]
        return timeline.part(start + self.context - (start > 0), timeline.length)

    def sizes(self) -> Sizes:
        rows, starts = self.windows.T
        lengths = np.minimum(self.timelines.lengths[rows] - starts + (starts > 0), self.context)
        return lengths, lengths


SEQUENCES: dict[str, type[Packed] | type[Windowed]] = {"packed": Packed, "windowed": Windowed}
