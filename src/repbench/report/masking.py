"""Keep small groups of patients out of what is published: mask their counts, and merge their bins."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from repbench.report.equations import Equations
from repbench.report.wording import DASH, percent

Array = NDArray[Any]
MASKED = "masked"
SOME_UNDEFINED = "undefined in some resamples"


@dataclass(eq=False)
class Count:
    """A count that prints as `<11` or `masked` when it must not be shown."""

    value: int
    min_count: int
    is_hidden: bool = False
    is_expendable: bool = False  # Of little use to a reader, and so the first to be masked for another's sake.
    patients: int | None = None  # How many patients the counted rows belong to, if one can have several.

    @property
    def is_small(self) -> bool:
        return self.value > 0 and min(self.value, self.patients or self.value) < self.min_count

    def __str__(self) -> str:
        if 0 < self.value < self.min_count:
            return f"<{self.min_count:,}"
        return MASKED if self.is_small or self.is_hidden else f"{self.value:,}"

    def share_of(self, total: "Count") -> str:
        if not total.value:
            return DASH
        return MASKED if self.value and (self.is_hidden or total.is_hidden) else percent(self.value, total.value)


class CellSuppression:
    """Masks small counts, and as many others as it takes to keep the small ones from being worked out.

    It is told the counts of one page, and the sums that a reader knows to hold between them. Zeros are never masked.

    >>> suppression = CellSuppression(11)
    >>> total, parts = suppression.count(100), [suppression.count(value) for value in (70, 27, 3)]
    >>> suppression.adds_up([total], parts)
    >>> suppression.suppress()
    >>> [str(count) for count in (total, *parts)]
    ['100', '70', 'masked', '<11']
    """

    def __init__(self, min_count: int) -> None:
        self.min_count = min_count
        self._equations: list[dict[Count, int]] = []
        self._secrets: list[list[Count]] = []

    def count(self, value: int, patients: int | None = None) -> Count:
        count = Count(value, self.min_count, patients=patients)
        if count.is_small:
            count.is_hidden = True
            self._secrets.append([count])
        return count

    def remainder(self, total: Count, *parts: Count, secret: bool = True, patients: int | None = None) -> Count:
        """The total less the parts. It is never printed. If it is small and `secret`, it is protected too."""
        value = total.value - sum(part.value for part in parts)
        count = self.count(value, patients) if secret else Count(value, min_count=0)
        count.is_hidden = value != 0
        self.adds_up([total], [*parts, count])
        return count

    def adds_up(self, left: Sequence[Count], right: Sequence[Count]) -> None:
        """Record that the two sides have the same sum. If they don't, a reader learns nothing, so this is ignored."""
        if sum(count.value for count in left) == sum(count.value for count in right):
            signs = Counter(left)
            signs.subtract(right)
            self._equations.append({count: sign for count, sign in signs.items() if sign and count.value})
            # Two small counts that are known to add up to 2 are both known.
            self._secrets += [small for side in (left, right) if len(small := [c for c in side if c.is_small]) > 1]

    def suppress(self) -> None:
        """For each secret that can be worked out, mask the smallest count that the working uses, until none can."""
        if not self._secrets:
            return
        groups = self._equal_groups()
        variable_of = {count: variable for variable, counts in enumerate(groups) for count in counts}
        # Each secret gets a variable of its own, after those of the counts.
        secrets = range(len(groups), len(groups) + len(self._secrets))
        rows = [_terms(equation, variable_of) for equation in self._equations]
        for secret, counts in zip(secrets, self._secrets, strict=True):
            rows.append(_terms(dict.fromkeys(counts, 1), variable_of) | {secret: -1})
        equations = Equations(rows)
        equations.hide(*secrets)
        equations.hide(*(variable for variable, counts in enumerate(groups) if all(c.is_hidden for c in counts)))

        # Expendable counts go first, then the smaller ones.
        worth = [(any(not (c.is_expendable or c.is_hidden) for c in counts), counts[0].value) for counts in groups]
        for_others: list[int] = []
        for secret in secrets:
            while used := equations.follows_from(secret):
                for_others.append(min(used, key=worth.__getitem__))
                equations.hide(for_others[-1])
        # A later choice often makes an earlier one needless.
        for variable in sorted(for_others, key=worth.__getitem__, reverse=True):
            if any(other in secrets for other in equations.revealed_by(variable)):
                for count in groups[variable]:
                    count.is_hidden = True
            else:
                equations.show(variable)

    def _equal_groups(self) -> list[list[Count]]:
        """The counts that are not zero, grouped where they are known to be equal. A group is masked as one."""
        counts = list(dict.fromkeys(count for terms in (*self._equations, *self._secrets) for count in terms))
        groups = {count: [count] for count in counts}
        for equation in self._equations:
            if sorted(equation.values()) == [-1, 1]:
                smaller, larger = sorted((groups[count] for count in equation), key=len)
                if smaller is not larger:
                    larger += smaller
                    groups.update(dict.fromkeys(smaller, larger))
        return [groups[count] for count in counts if groups[count][0] is count]


def _terms(signs: Mapping[Count, int], variable_of: Mapping[Count, int]) -> dict[int, int]:
    terms: Counter[int] = Counter()
    for count, sign in signs.items():
        terms[variable_of[count]] += sign
    return {variable: coefficient for variable, coefficient in terms.items() if coefficient}


def masked_note(note: str | None, min_count: int) -> str | None:
    """A score's note without its small counts. The number of failed resamples goes too, as it gives one away.

    >>> masked_note("rests on only 3 cases; the interval leaves out 97 of 2000 resamples in which it is undefined", 11)
    'undefined in some resamples'
    >>> masked_note("rows too early: 4 left out; rows outside the cohort: 1,200 left out", 11)
    'rows too early: <11 left out; rows outside the cohort: 1,200 left out'
    """
    text = "; ".join(part for part in (note or "").split("; ") if not part.startswith("rests on only"))
    text = re.sub(r"(the interval leaves out|undefined in) \d+ of \d+ resamples[^;]*", SOME_UNDEFINED, text)
    return re.sub(r"\d[\d,]*(?= left out)", lambda m: str(Count(int(m[0].replace(",", "")), min_count)), text) or None


def masked_part(part: int, total: int, min_count: int, patients: Sequence[int | None]) -> list[str]:
    """Print a total, a part of it and its share. `patients` are those of the total, of the part and of the rest."""
    suppression = CellSuppression(min_count)
    total_count, part_count = suppression.count(total, patients[0]), suppression.count(part, patients[1])
    suppression.remainder(total_count, part_count, patients=patients[2])
    suppression.suppress()
    return [str(total_count), str(part_count), part_count.share_of(total_count)]


def count_patients(patients: Array) -> int:
    return len(np.unique(patients))


def merged_bins(bins: Array, patients: Array, min_count: int, *groups: Array) -> list[slice]:
    """Merge neighbouring bins until each run of them holds `min_count` patients. Leftover bins join the last run.

    Each row has a bin, numbered from 0, and a patient. `groups` are masks of rows, each of which must have that many.

    >>> bins = np.array([0, 0, 0, 1, 2, 2, 3])
    >>> [(run.start, run.stop) for run in merged_bins(bins, np.array([7, 7, 7, 8, 8, 9, 9]), 2)]
    [(0, 2), (2, 4)]
    >>> merged_bins(bins, np.arange(7), 2, bins == 3, bins != 3)
    []
    """
    starts, end = [0], int(bins.max(initial=-1)) + 1
    for stop in range(1, end + 1):
        inside = in_bins(bins, slice(starts[-1], stop))
        if inside.any() and all(count_patients(patients[inside & group]) >= min_count for group in groups or [inside]):
            starts.append(stop)
    return [slice(start, end if stop == starts[-1] else stop) for start, stop in pairwise(starts)]


def in_bins(bins: Array, run: slice) -> Array:
    """Whether each row is in this run of bins."""
    return np.asarray((bins >= run.start) & (bins < run.stop))
