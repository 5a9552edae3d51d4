"""How long the gaps are that each time token stands for. A sampled future keeps its clock by these."""

from collections.abc import Mapping

import numpy as np

from repbench.config.arms import Tokenization
from repbench.config.time_encodings import MINUTE, TIME_ENCODINGS
from repbench.io.timelines import Timelines
from repbench.tokens.tokenizer import FIRST_TIME_TOKEN

RANKS = (np.arange(50) + 0.5) / 50
MAX_TIMELINES = 5000
# Fewer would give rough quantiles, each of which is one patient's gap.
MIN_TIMELINES = 2 * len(RANKS)


def even_gaps(spec: Tokenization) -> list[list[float]]:
    """For each time token, quantiles in minutes that spread evenly over its range, on a log scale."""
    gaps: Mapping[str, int] = TIME_ENCODINGS[spec.time_encoding].gaps if spec.time_tokens else {}
    shortest = np.array(list(gaps.values())) / MINUTE
    longest = np.append(shortest[1:], 2 * shortest[-1:])
    return (shortest[:, None] * (longest / shortest)[:, None] ** RANKS).tolist()


def observed_gaps(timelines: Timelines, spec: Tokenization) -> list[list[float]]:
    """The same from the training split, where hourly charting puts most gaps at the lower edge of their range.

    A gap counts from the time token before it, so the minutes too few for a token of their own are not lost.
    """
    quantiles, rows = even_gaps(spec), timelines.rows_in("train")
    found: list[list[np.ndarray]] = [[] for _ in quantiles]
    for row in rows[:: len(rows) // MAX_TIMELINES + 1] if quantiles else ():
        tokens, _, minutes = timelines[row]
        is_gap = (tokens >= FIRST_TIME_TOKEN) & (tokens < FIRST_TIME_TOKEN + len(quantiles))
        numbers, lengths = tokens[is_gap] - FIRST_TIME_TOKEN, np.diff(minutes[is_gap], prepend=0)
        for number in np.unique(numbers):
            found[number].append(lengths[numbers == number])
    for number, by_timeline in enumerate(found):
        if len(by_timeline) >= MIN_TIMELINES:
            quantiles[number] = np.quantile(np.concatenate(by_timeline), RANKS).tolist()
    return quantiles
