"""Mask small counts, and as many others as it takes to keep them from being worked out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from repbench.report.equations import Equations
from repbench.report.wording import NOTHING, percent

MASKED = "masked"
SOME_UNDEFINED = "undefined in some resamples"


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


class CellSuppression:
    """The counts of one page, and the sums that a reader knows to hold between them. Zeros are never masked.

    >>> ledger = CellSuppression(11)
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

    def rest(self, total: Count, *parts: Count, secret: bool = True, patients: int | None = None) -> Count:
        """What the parts leave of the total. It is not printed, and if it is small and `secret`, it won't follow."""
        value = total.value - sum(part.value for part in parts)
        made = self.count(value, patients) if secret else Count(value, floor=0)
        made.is_hidden = value != 0
        self.adds_up([total], [*parts, made])
        return made

    def adds_up(self, left: Sequence[Count], right: Sequence[Count]) -> None:
        """A reader learns nothing from a sum that doesn't hold, so that one is passed over."""
        if sum(count.value for count in left) == sum(count.value for count in right):
            signs = Counter(left)
            signs.subtract(right)
            self._equations.append({count: sign for count, sign in signs.items() if sign and count.value})
            # Two small counts that are known to add up to 2 are both known.
            self._secrets += [small for side in (left, right) if len(small := [c for c in side if c.is_small]) > 1]

    def settle(self) -> None:
        """For each secret that can be worked out, mask the smallest count that the working uses, until none can."""
        if not self._secrets:
            return
        copies = self._copies()
        variable_of = {count: variable for variable, counts in enumerate(copies) for count in counts}
        # Each secret gets a variable of its own, after those of the counts.
        secrets = range(len(copies), len(copies) + len(self._secrets))
        rows = [_terms(equation, variable_of) for equation in self._equations]
        for secret, counts in zip(secrets, self._secrets, strict=True):
            rows.append(_terms(dict.fromkeys(counts, 1), variable_of) | {secret: -1})
        equations = Equations(rows)
        equations.hide(*secrets)
        equations.hide(*(variable for variable, counts in enumerate(copies) if all(c.is_hidden for c in counts)))

        worth = [(any(not (c.is_spare or c.is_hidden) for c in counts), counts[0].value) for counts in copies]
        for_others: list[int] = []
        for secret in secrets:
            while used := equations.follows_from(secret):
                for_others.append(min(used, key=worth.__getitem__))
                equations.hide(for_others[-1])
        # A later choice often makes an earlier one needless.
        for variable in sorted(for_others, key=worth.__getitem__, reverse=True):
            if any(other in secrets for other in equations.revealed_by(variable)):
                for count in copies[variable]:
                    count.is_hidden = True
            else:
                equations.show(variable)

    def _copies(self) -> list[list[Count]]:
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
