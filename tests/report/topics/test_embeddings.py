"""The analyses of the bins' embeddings, against hand-worked cases and scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.preprocessing import scale

from helpers.hospitals import event, hospital, site, stay
from repbench.report.topics.embeddings import TrainedArm, boundary_table, geometry_table, leave_one_out_accuracy

K = "LAB//50971//mEq/L"


def test_leave_one_out_accuracy_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = np.arange(20) < 8
    vectors = 0.02 * (rng.normal(size=(20, 64)) + 0.4 * labels[:, None])
    expected = cross_val_score(LogisticRegression(), scale(vectors), labels, cv=LeaveOneOut()).mean()
    assert 0.6 < leave_one_out_accuracy(vectors, labels) == expected < 1


def trained(tmp_path, values, normal, **axes):
    """Each token's embedding lies on a line, at the token's number."""
    data = hospital(tmp_path, *(stay(n, event(1, K, value, normal=normal)) for n, value in enumerate(values, 1)))
    tokenizer = data.fit(**axes)
    embeddings = np.arange(tokenizer.vocabulary.layout.vocab_size)[:, None] * np.float32([3, 0, 4])
    return {"arm": TrainedArm(tokenizer, data.counts(), embeddings)}


@pytest.mark.parametrize(
    ("normal", "expected"),
    [
        ((0, 50), (5, 1.0, 0.5, None)),
        ((0, 86), (1, 0.9, 0.9, None)),
        ((0, 500), (0, None, None, "every bin is normal")),
        ((None, None), (None, None, None, "no reference range in the data or the site")),
    ],
)
def test_the_boundary_probe_labels_bins_by_their_midpoints(tmp_path, normal, expected):
    arms = trained(tmp_path, range(101), normal)
    arms["arm"].shared_bins[:] = np.arange(10)[:, None] >= 5
    table = boundary_table(arms, {"potassium": site().concepts["potassium"]}, 11)
    assert table.select("abnormal_bins", "accuracy", "majority", "note").rows() == [expected]


def test_the_geometry_of_a_fused_code_has_its_realized_bins_only(tmp_path):
    arms = trained(tmp_path, [1] * 40 + [2] * 40 + [3] * 41, (None, None), fused=True)
    table = geometry_table(arms, site().concepts, 11)
    assert table["bin"].to_list() == [0, 3, 6, 9]
    assert table["pc1"].abs().to_list() == pytest.approx([7.5, 2.5, 2.5, 7.5])
    assert geometry_table(arms, site().concepts, 200)["note"].item().startswith("no concept")
