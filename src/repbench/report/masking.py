"""Mask small counts, and as many others as it takes to keep them from being worked out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from repbench.report.wording import NOTHING, percent

MASKED = "masked"
SOME_UNDEFINED = "undefined in some resamples"
ZERO = 1e-8


@dataclass(eq=False)
class Count:
    value: int
    floor: int
    is_hidden: bool = False
    is_spare: bool = False  # Of little use to a reader, and so the first to be masked for another's sake.
    patients: int | None = None  # How many patients the counted rows belong to, if one can have several.

    @property
    def is_small(self) -> bool:
        return self.value > 0 and min(self.value, self.patients or self.value) < self.floor

    def __str__(self) -> str:
        if 0 < self.value < self.floor:
            return f"<{self.floor:,}"
        return MASKED if self.is_small or self.is_hidden else f"{self.value:,}"

    def share_of(self, total: "Count") -> str:
        if not total.value:
            return NOTHING
        return MASKED if self.value and (self.is_hidden or total.is_hidden) else percent(self.value, total.value)


class Ledger:
    """The counts of one page, and the sums that a reader knows to hold between them. Zeros are never masked.

    >>> ledger = Ledger(11)
    >>> total, parts = ledger.count(100), [ledger.count(value) for value in (70, 27, 3)]
    >>> ledger.adds_up([total], parts)
    >>> ledger.settle()
    >>> [str(count) for count in (total, *parts)]
    ['100', '70', 'masked', '<11']
    """

    def __init__(self, floor: int) -> None:
        self.floor = floor
        self._equations: list[dict[Count, int]] = []
        self._secrets: list[list[Count]] = []

    def count(self, value: int, patients: int | None = None) -> Count:
        made = Count(value, self.floor, patients=patients)
        if made.is_small:
            made.is_hidden = True
            self._secrets.append([made])
        return made

    def rest(self, total: Count, *parts: Count, secret: bool = True) -> Count:
        """What the parts leave of the total. It is not printed, and if it is small and `secret`, it won't follow."""
        value = total.value - sum(part.value for part in parts)
        made = self.count(value) if secret else Count(value, floor=0)
        made.is_hidden = value != 0
        self.adds_up([total], [*parts, made])
        return made

    def adds_up(self, left: Sequence[Count], right: Sequence[Count]) -> None:
        """A reader learns nothing from a sum that doesn't hold, so that one is passed over."""
        if sum(count.value for count in left) == sum(count.value for count in right):
            self._equations.append(dict.fromkeys(left, 1) | dict.fromkeys(right, -1))
            # Two small counts that are known to add up to 2 are both known.
            self._secrets += [small for side in (left, right) if len(small := [c for c in side if c.is_small]) > 1]

    def settle(self) -> None:
        """For each secret that can be worked out, mask the smallest count that the working uses, until none can."""
        for_others: list[Count] = []
        while workings := list(self._workings()):
            newly_hidden: list[Count] = []
            for used in workings:
                if not any(count in newly_hidden for count in used):
                    newly_hidden.append(min(used, key=lambda count: (not count.is_spare, count.value)))
            for count in newly_hidden:
                count.is_hidden = True
            for_others += newly_hidden
        # A later choice often makes an earlier one needless.
        for count in sorted(for_others, key=lambda count: (count.is_spare, -count.value)):
            count.is_hidden = False
            count.is_hidden = next(self._workings(), None) is not None

    def _workings(self) -> Iterator[list[Count]]:
        """A secret follows if some combination of the equations holds it and no other unknown."""
        equations = [equation for equation in self._equations if any(count.is_hidden for count in equation)]
        counts = list(dict.fromkeys(count for equation in equations for count in equation if count.value))
        columns = {count: column for column, count in enumerate(counts)}
        secrets = [dict.fromkeys(secret, 1) for secret in self._secrets if secret[0] in columns]
        if not secrets:
            return
        rows = np.zeros((len(equations) + len(secrets), len(counts)))
        for row, terms in zip(rows, [*equations, *secrets], strict=True):
            for count, sign in terms.items():
                if count.value:
                    row[columns[count]] = sign
        is_unknown = np.array([count.is_hidden for count in counts])
        known, wanted = rows[: len(equations)], rows[len(equations) :, is_unknown]
        combined = np.linalg.lstsq(known[:, is_unknown].T, wanted.T, ZERO)[0].T @ known
        for working in combined[(np.abs(combined[:, is_unknown] - wanted) < ZERO).all(axis=1)]:
            yield [counts[column] for column in np.flatnonzero(~is_unknown & (np.abs(working) > ZERO))]


def masked_note(note: str | None, floor: int) -> str | None:
    """Without the number of cases, and without the number of failed resamples, from which that follows.

    >>> masked_note("rests on only 3 cases; the interval leaves out 97 of 2000 resamples in which it is undefined", 11)
    'undefined in some resamples'
    >>> masked_note("rows before the cut: 4 left out; rows outside the cohort: 1,200 left out", 11)
    'rows before the cut: <11 left out; rows outside the cohort: 1,200 left out'
    """
    text = "; ".join(part for part in (note or "").split("; ") if not part.startswith("rests on only"))
    text = re.sub(r"(the interval leaves out|undefined in) \d+ of \d+ resamples[^;]*", SOME_UNDEFINED, text)
    return re.sub(r"\d[\d,]*(?= left out)", lambda m: str(Count(int(m[0].replace(",", "")), floor)), text) or None
