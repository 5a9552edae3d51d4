"""What the model card says of the cohort and the scores."""

import polars as pl
import pytest

from repbench.export.card import _cohort, _scores


def test_the_card_states_the_icu_cohort_of_its_protocol():
    assert _cohort("icu", 24, keeps_settled=False).endswith(
        "alive at that hour and have been admitted to an ICU by then"
    )
    assert _cohort("icu", 24, keeps_settled=True).endswith("24 hours or more, with an ICU stay at any time")
    assert "ICU" not in _cohort("all", 24, keeps_settled=False)


@pytest.mark.parametrize("task", ["binary", "regression"])
@pytest.mark.parametrize(("patients", "score"), [(5, "too few cases"), (30, "1.000")])
def test_the_card_counts_patients_and_not_admissions(task, patients, score):
    labels = [0.0] * 30 + [1.0] * 30
    subjects = [row % patients + 100 * int(label) for row, label in enumerate(labels)]
    rows = pl.DataFrame({"subject_id": subjects, "outcome": "it", "label": labels, "prediction": labels})
    (line,) = _scores(rows, pl.DataFrame({"outcome": ["it"], "task": [task]}), 11)
    assert line.endswith(f"| {score} |")
