"""Time-aware segmentation: notes that come in a burst are read as one document."""

from collections.abc import Iterator, Sequence


def segments(times: Sequence[float], span: float) -> Iterator[range]:
    """The fewest runs of these sorted times that each last `span` or less. A time that is NaN stands alone.

    >>> list(segments([0, 1, 2, 2.5, 9], span=2))
    [range(0, 3), range(3, 4), range(4, 5)]
    """
    start = 0
    for index in range(1, len(times) + 1):
        if index == len(times) or not times[index] - times[start] <= span:
            yield range(start, index)
            start = index
