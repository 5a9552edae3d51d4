import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from repbench.tokens import bins

rounded_values = st.lists(st.integers(-30, 30).map(lambda tenths: tenths / 10), min_size=1, max_size=80)


def counted(values):
    return np.unique(np.float32(values), return_counts=True)


def binned(breakpoints, values):
    return bins.assign_bins(np.float32([breakpoints]), np.zeros(len(values), int), np.float32(values)).tolist()


def test_deciles_by_hand():
    breakpoints = bins.quantile_breakpoints(*counted(range(0, 101, 10)), 10)
    assert breakpoints.tolist() == [10, 20, 30, 40, 50, 60, 70, 80, 90]
    assert binned(breakpoints, [-5, 9.99, 10, 19.99, 20, 89.99, 90, 1e6]) == [0, 0, 1, 1, 2, 8, 9, 9]


def test_repeated_breakpoints_all_count():
    breakpoints = bins.quantile_breakpoints(*counted([1, 5.1, 5.1, 5.1, 9]), 4)
    assert binned(breakpoints, [5.0, 5.1, 5.2]) == [0, 3, 3]


@given(rounded_values, st.sampled_from([2, 10, 20, 30, 100]))
def test_quantiles_equal_numpys(values, parts):
    expected = np.quantile(np.float32(values).astype(float), np.arange(1, parts) / parts)
    assert bins.quantiles(*counted(values), parts) == pytest.approx(expected, abs=1e-9)


@given(rounded_values, rounded_values, st.integers(2, 100))
def test_a_bin_is_the_number_of_breakpoints_at_or_below_and_is_reachable(training, values, parts):
    breakpoints = bins.quantile_breakpoints(*counted(training), parts)
    found = binned(breakpoints, values)
    assert found == [int((breakpoints <= np.float32(value)).sum()) for value in values]
    assert set(binned(breakpoints, [-99, *breakpoints])) == set(bins.reachable_bins(breakpoints)) >= set(found)


def test_anchored_bins_by_hand():
    breakpoints = bins.anchored_breakpoints(*counted([1, 3, 3.3, 4, 5.1, 6, 8]), (2, 2, 2), 3.3, 5.1)
    assert breakpoints == pytest.approx([2, 3.3, 4, 5.1, 7])
    assert binned(breakpoints, [1.9, 2, 3.29, 3.3, 3.99, 4, 5.1, 5.11, 6.99, 7]) == [0, 1, 1, 2, 2, 3, 3, 4, 4, 5]


@given(rounded_values, rounded_values)
def test_anchored_bins_never_mix_normal_and_abnormal_even_where_training_saw_none(training, values):
    breakpoints = bins.anchored_breakpoints(*counted(training), (5, 10, 5), -0.7, 1.1)
    for value, found in zip(values, binned(breakpoints, values), strict=True):
        assert found in (range(5) if value < -0.7 else range(5, 15) if value <= 1.1 else range(15, 20))


def test_soft_weights_by_hand():
    table, values = np.float32([[10, 20, 20, 60]]), np.float32([5, 10, 12.5, 20, 50, 60, 70])
    rows = np.zeros(len(values), int)
    found = bins.assign_bins(table, rows, values)
    assert found.tolist() == [0, 1, 1, 3, 3, 4, 4]
    assert bins.soft_weights(table, rows, values, found).tolist() == [1, 0, 0.25, 0, 0.75, 1, 1]


def test_xval_by_hand():
    median, scale = bins.median_and_scale(*counted([0, 10, 20, 37, 100]))
    assert (median, scale) == pytest.approx((20, 20))
    z = bins.z_scores(np.float32([20, 30, 120, 121, -80, -1e9]), np.array(median), np.array(scale))
    assert z.tolist() == pytest.approx([0, 0.5, 5, 5, -5, -5])


def test_xval_scale_where_the_quartiles_coincide():
    assert bins.median_and_scale(*counted([15] * 50 + [13, 12, 999999])) == (15, 3)
    assert bins.median_and_scale(*counted([15] * 50)) == (15, 1)
