"""Linear equations between counts, which tell the masking whether a hidden count can be worked out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction

Terms = dict[int, int | Fraction]


class Equations:
    """Sparse equations, kept in reduced form by exact Gauss-Jordan elimination as variables are hidden and shown.

    Each row is a sum that equals zero, over numbered variables that start as known.
    A row is solved for at most one unknown, its pivot, which is in no other row. A row without a pivot has no unknown.
    Each change touches only the rows that hold one variable, where a dense solver would start afresh.

    >>> equations = Equations([{0: 1, 1: -1, 2: -1}])
    >>> equations.hide(1)
    >>> equations.follows_from(1)
    [0, 2]
    >>> equations.hide(2)
    >>> equations.follows_from(1), list(equations.revealed_by(2))
    ([], [1])
    """

    def __init__(self, rows: Iterable[Mapping[int, int]]) -> None:
        self._rows: list[Terms] = [dict(row) for row in rows]
        self._rows_with: dict[int, set[int]] = defaultdict(set)
        self._unknown: set[int] = set()
        self._row_of: dict[int, int] = {}
        self._pivot_of: dict[int, int] = {}
        for number, row in enumerate(self._rows):
            for variable in row:
                self._rows_with[variable].add(number)

    def hide(self, *variables: int) -> None:
        # The rarest make the best pivots, since they fill in the fewest rows.
        for variable in sorted(variables, key=self._uses):
            self._unknown.add(variable)
            if unsolved := [number for number in self._rows_with[variable] if number not in self._pivot_of]:
                self._solve(min(unsolved, key=lambda number: (len(self._rows[number]), number)), variable)

    def show(self, variable: int) -> None:
        if variable in self._row_of:
            free, number = self._free_terms(variable), self._row_of.pop(variable)
            del self._pivot_of[number]
            if free:
                self._solve(number, min(free, key=self._uses))
        self._unknown.remove(variable)

    def follows_from(self, unknown: int) -> list[int]:
        """The known variables from which this one can be worked out. Empty if it can't be."""
        if self._free_terms(unknown):
            return []
        return [variable for variable in self._rows[self._row_of[unknown]] if variable != unknown]

    def revealed_by(self, unknown: int) -> Iterable[int]:
        """The other unknowns that would follow from this one: those whose free terms are a multiple of its own."""
        if not (free := self._free_terms(unknown)):
            return
        rarest = min(free, key=self._uses)
        for other in (rarest, *(self._pivot_of[number] for number in self._rows_with[rarest])):
            terms = self._free_terms(other)
            is_alike = other != unknown and terms.keys() == free.keys()
            if is_alike and all(terms[each] * free[rarest] == free[each] * terms[rarest] for each in free):
                yield other

    def _uses(self, variable: int) -> int:
        return len(self._rows_with[variable])

    def _free_terms(self, unknown: int) -> Terms:
        """How an unknown depends on those that no row is solved for, up to a factor."""
        if unknown not in self._row_of:
            return {unknown: 1}
        row = self._rows[self._row_of[unknown]]
        return {variable: row[variable] for variable in row if variable in self._unknown and variable != unknown}

    def _solve(self, number: int, pivot: int) -> None:
        self._row_of[pivot], self._pivot_of[number] = number, pivot
        row = self._rows[number]
        for other in self._rows_with[pivot] - {number}:
            target = self._rows[other]
            # Fractions are slow, and seldom needed.
            factor = target[pivot] * row[pivot] if abs(row[pivot]) == 1 else Fraction(target[pivot], row[pivot])
            for variable, coefficient in row.items():
                if left := target.get(variable, 0) - factor * coefficient:
                    target[variable] = left
                    self._rows_with[variable].add(other)
                else:
                    del target[variable]
                    self._rows_with[variable].remove(other)
