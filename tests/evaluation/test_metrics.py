"""The metrics against scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from helpers.reference_metrics import REFERENCE
from repbench.evaluation.metrics import Weightings, all_metrics


@pytest.mark.parametrize("task", REFERENCE)
@given(
    rows=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 30), st.integers(0, 7)), min_size=4, max_size=40),
    weights=st.lists(st.integers(0, 3), min_size=8, max_size=8),
)
def test_metrics_equal_the_reference_on_repeated_rows_with_ties(task, rows, weights):
    labels, predictions, units = np.array(rows).T
    labels, predictions = (labels % 2 if task == "binary" else labels * 1.5), predictions / 30
    weightings = np.uint8([[1] * 8, weights])
    found = all_metrics(task, labels.astype(float), predictions, units, Weightings.from_matrix(weightings))
    for number, weighting in enumerate(weightings):
        repeated = [np.repeat(values, weighting[units]) for values in (labels, predictions)]
        assume(all(len(set(values)) > 1 for values in repeated))
        for metric, function in REFERENCE[task].items():
            assert found[metric][number] == pytest.approx(function(*repeated), abs=1e-9), metric


def test_an_undefined_metric_is_nan():
    one_class = all_metrics(
        "binary",
        np.array([0.0, 1]),
        np.array([0.2, 0.4]),
        np.arange(2),
        Weightings.from_matrix(np.uint8([[2, 0], [0, 2]])),
    )
    assert np.isnan([one_class["auroc"], one_class["auprc"]]).all()
    flat = all_metrics(
        "regression",
        np.array([0.1, 0.1, 5]),
        np.arange(3.0),
        np.arange(3),
        Weightings.from_matrix(np.uint8([[1, 2, 0]])),
    )
    assert np.isnan([flat["spearman"], flat["r2"]]).all()
