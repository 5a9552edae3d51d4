"""What the model card says of the cohort and the scores."""

import polars as pl
import pytest

from repbench.export.card import _cohort, _scores


def test_the_card_states_the_icu_cohort_of_its_protocol():
    assert _cohort("icu", keeps_settled=False) == "Admissions that have reached an ICU by the prediction time"
    assert _cohort("icu", keeps_settled=True) == "Admissions with an ICU stay at any time"
    assert "ICU" not in _cohort("all", keeps_settled=False)


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(("patients", "score"), [(5, "too few cases"), (30, "1.000")])
def test_the_card_counts_patients_and_not_admissions(task, patients, score):
    labels = [0.0] * 30 + [1.0] * 30
    subjects = [row % patients + 100 * int(label) for row, label in enumerate(labels)]
    rows = pl.DataFrame({"subject_id": subjects, "outcome": "it", "label": labels, "prediction": labels})
    (line,) = _scores(rows, pl.DataFrame({"outcome": ["it"], "task": [task]}), 11)
    assert line.endswith(f"| {score} |")
