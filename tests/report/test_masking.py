"""A masked count must not follow from the rest of its page. The check is a search over every possible value."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repbench.report.masking import CellSuppression


@given(st.lists(st.integers(0, 7), min_size=4, max_size=4))
def test_no_small_cell_of_a_table_with_its_margins_has_one_solution(cells):
    def with_margins(a, b, c, d):
        return [a, b, c, d, a + b, c + d, a + c, b + d, a + b + c + d]

    suppression = CellSuppression(4)
    counts = a, b, c, d, top, bottom, left, right, total = [suppression.count(value) for value in with_margins(*cells)]
    for margin, *parts in (
        [top, a, b],
        [bottom, c, d],
        [left, a, c],
        [right, b, d],
        [total, top, bottom],
        [total, left, right],
    ):
        suppression.adds_up([margin], parts)
    suppression.suppress()

    nearby = (with_margins(*each) for each in product(*(range(cell - 2, cell + 3) for cell in cells)))
    possible = [v for v in nearby if all(n.is_hidden or n.value == x for n, x in zip(counts, v, strict=True))]
    for position, count in enumerate(counts):
        assert not count.is_small or len({values[position] for values in possible}) > 1
    assert any(count.is_hidden for count in counts) == any(0 < cell < 4 for cell in cells)


@settings(max_examples=200)
@given(
    st.lists(st.integers(0, 12), min_size=6, max_size=6),
    st.lists(st.sets(st.integers(0, 5), min_size=1, max_size=4), min_size=1, max_size=8),
)
def test_overlapping_sums_give_no_small_count_away_and_none_is_masked_without_need(values, subsets):
    suppression = CellSuppression(5)
    parts = [suppression.count(value) for value in values]
    totals = [suppression.count(sum(values[n] for n in subset)) for subset in subsets]
    for total, subset in zip(totals, subsets, strict=True):
        suppression.adds_up([total], [parts[n] for n in subset])
    suppression.suppress()

    # Each count as a sum of the parts. One follows if it adds nothing to the rank of those that are shown.
    sums = [*({n} for n in range(6)), *subsets]
    rows = {count: [n in terms for n in range(6)] for count, terms in zip([*parts, *totals], sums, strict=True)}
    secrets = [row for count, row in rows.items() if count.is_small]
    secrets += [[n in subset and parts[n].is_small for n in range(6)] for subset in subsets]

    def any_follows(*also_shown):
        shown = [[0] * 6, *(row for count, row in rows.items() if not count.is_hidden), *also_shown]
        return any(any(row) and np.linalg.matrix_rank([*shown, row]) == np.linalg.matrix_rank(shown) for row in secrets)

    assert not any_follows()
    assert all(any_follows(row) for count, row in rows.items() if count.is_hidden)


@pytest.mark.parametrize("small", [1, 10])
def test_two_small_counts_do_not_give_each_other_away_by_their_sum(small):
    suppression = CellSuppression(11)
    total, parts = suppression.count(50 + 2 * small), [suppression.count(value) for value in (50, small, small)]
    suppression.adds_up([total], parts)
    suppression.suppress()
    assert list(map(str, parts)) == ["masked", "<11", "<11"]
