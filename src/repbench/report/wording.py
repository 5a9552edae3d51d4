"""Format numbers and lists for a reader."""

from collections.abc import Iterable, Sequence

DASH = "\N{EN DASH}"  # Stands for a missing value.
DAGGER = "\N{DAGGER}"  # Marks a score that rests on few cases.
NO_MEAN = "no outcome has enough held-out cases and a score in every arm"
NO_GO = "No-go."  # The preflight page's decision, which the console looks for.


def integer(value: int | None) -> str:
    return DASH if value is None else f"{value:,}"


def number(value: float | None, digits: int = 4) -> str:
    """Round to significant digits, without an exponent.

    >>> number(0.000123456, 2), number(62656.0), number(5.1)
    ('0.00012', '62,660', '5.1')
    """
    if value is None:
        return DASH
    return f"{float(f'{value:.{digits}g}'):,.12f}".rstrip("0").rstrip(".")


def percent(part: float | None, total: float = 1) -> str:
    """A percentage to one decimal. It is never rounded to 0% or to 100%.

    >>> percent(1, 3), percent(1, 10**6), percent(99_999, 100_000)
    ('33.3%', '<0.1%', '>99.9%')
    """
    if part is None:
        return DASH
    if part in (0, total):
        return f"{part / total:.0%}"
    return "<0.1%" if part / total < 0.001 else ">99.9%" if part / total > 0.999 else f"{part / total:.1%}"


def score(value: float | None, low: float | None = None, high: float | None = None, sign: str = "") -> str:
    """A score to three decimals, with its interval if it has one.

    >>> score(0.9151, 0.908, 0.9219), score(0.02, sign="+")
    ('0.915 [0.908, 0.922]', '+0.020')
    """
    if value is None:
        return DASH
    return f"{value:{sign}.3f}" + ("" if low is None else f" [{low:{sign}.3f}, {high:{sign}.3f}]")


def p_value(p: float | None) -> str:
    """A p-value, rounded down so that one under the significance level never prints as that level.

    >>> p_value(0.0004), p_value(0.0499), p_value(0.05)
    ('<0.001', '0.049', '0.050')
    """
    return DASH if p is None else "<0.001" if p < 0.001 else f"{int(round(p * 1000, 6)) / 1000:.3f}"


def counted(count: int, noun: str) -> str:
    """The count and its noun, as in "1 arm" or "3 arms"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], last: str = "and") -> str:
    """Join items as a sentence does.

    >>> listed("abc"), listed([1])
    ('a, b and c', '1')
    """
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final


def prediction_times(hours: Sequence[float], at_discharge: bool, from_files: bool) -> str:
    """When a run's predictions are made.

    >>> prediction_times([12, 24], False, True)
    '12 and 24 hours after admission and at the times of the label files'
    """
    times = [f"{listed(f'{each:g}' for each in hours)} hours after admission"] if hours else []
    return listed([*times, *["at discharge"] * at_discharge, *["at the times of the label files"] * from_files])
