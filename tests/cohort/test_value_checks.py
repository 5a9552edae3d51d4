"""Values that must not make labels: sentinels, wrong and mixed units, and zeros of unclear meaning."""

import numpy as np
import pytest

from helpers.hospitals import event, hospital, stay

POTASSIUM, GLUCOSE, CREATININE = "LAB//50971//mEq/L", "LAB//50931//mg/dL", "LAB//50912//mg/dL"
NOREPINEPHRINE, OWN = "INFUSION_START//221906", "LAB//own//u"
HOURS = (2, 12, 30, 40)
PEAK = {"peak": {"kind": "max", "concept": "own"}}


def ward(folder, code, typical, factor=1.0, scaled=0, spread=0.2, more=(), **site):
    """100 patients with four values each. Those of the first `scaled` are multiplied by the factor."""
    rng = np.random.default_rng(0)
    values = typical * rng.lognormal(0, spread, (100, 1)) * rng.lognormal(0, spread / 2, (100, len(HOURS)))
    values[:scaled] *= factor
    stays = [stay(n, *map(event, HOURS, [code] * 4, row)) for n, row in enumerate(values.tolist(), start=1)]
    return hospital(folder, *stays, *more, **site)


def outcome(data, name, **overrides):
    labelled = data.labelled(**overrides)
    labels = dict(labelled.labels.filter(outcome=name).select("admission_id", "value").rows())
    return labels, labelled.summary.filter(outcome=name).row(0, named=True)


@pytest.mark.parametrize(
    ("name", "code", "lowest", "highest"),
    [
        ("potassium", POTASSIUM, 0.5, 15),
        ("sodium", "LAB//50983//mEq/L", 80, 215),
        ("creatinine", CREATININE, 0.05, 40),
        ("hemoglobin", "LAB//51222//g/dL", 1, 30),
        ("glucose", GLUCOSE, 1, 3000),
        ("troponin", "LAB//51003//ng/mL", 0, 1000),
        ("bnp", "LAB//50963//pg/mL", 0, 500_000),
    ],
)
def test_labels_ignore_values_outside_the_plausible_range(tmp_path, name, code, lowest, highest):
    values = [lowest, highest, lowest - 0.01, highest * 1.001, 999_999, -1]
    data = hospital(tmp_path, *(stay(n, event(30, code, value)) for n, value in enumerate(values, start=1)))
    labels, counts = outcome(data, "peak", outcomes={"peak": {"kind": "max", "concept": name}})
    assert (labels, counts["implausible_values"]) == ({1: lowest, 2: highest}, 4)


def test_the_known_ranges_hold_in_a_users_site_in_its_own_unit(tmp_path):
    creatinine = {"codes": [CREATININE.replace("mg/dL", "umol/L")], "units": {"umol/L": 1, "mg/dL": 88.4, "UNK": 88.4}}
    rows = [stay(n, event(30, creatinine["codes"][0], value)) for n, value in enumerate([90, 3600], start=1)]
    assert hospital(tmp_path, *rows, concepts={"creatinine": creatinine}).labels("peak_creatinine") == {1: 90}


@pytest.mark.parametrize(("others", "kept"), [([2.5, 0], {4: 2.5, 5: 0}), ([-2.5], {3: -1, 4: -2.5})])
def test_a_concept_without_a_range_ignores_the_usual_sentinels(tmp_path, others, kept):
    rows = [stay(n, event(30, OWN, value)) for n, value in enumerate([999_999, -999, -1, *others], start=1)]
    labels, counts = outcome(hospital(tmp_path, *rows, concepts={"own": {"codes": OWN}}), "peak", outcomes=PEAK)
    assert (labels, counts["implausible_values"]) == (kept, len(rows) - len(kept))


@pytest.mark.parametrize("scaled", [20, 100])
@pytest.mark.parametrize(
    ("name", "code", "typical", "factor"),
    [
        ("peak_creatinine", CREATININE, 1, 88.4),
        ("hypoglycemia", GLUCOSE, 120, 1 / 18.016),
        ("min_glucose", GLUCOSE, 120, 1 / 18.016),
        ("severe_anemia", "LAB//51222//g/dL", 11, 10),
        ("max_sbp", "VITAL//220179//mmHg", 120, 1 / 7.5),
    ],
)
def test_a_wrong_or_mixed_unit_gives_no_labels_and_says_why(tmp_path, name, code, typical, factor, scaled):
    labels, counts = outcome(ward(tmp_path, code, typical, factor, scaled), name)
    assert not labels
    assert "wrong or mixed unit" in counts["note"]


def test_a_few_admissions_in_another_unit_lose_only_their_own_labels(tmp_path):
    labels, counts = outcome(ward(tmp_path, GLUCOSE, 120, 1 / 18.016, scaled=2), "min_glucose")
    assert set(labels) == set(range(3, 101))
    assert counts["note"].startswith("2 left out of the admissions, as values of glucose lie outside")


def test_an_admission_with_a_value_in_an_unlisted_unit_gets_no_label_from_its_others(tmp_path):
    partly = [stay(n, event(30, GLUCOSE, 100), event(31, "LAB//50931//g/L", 0.3)) for n in range(101, 151)]
    labels, counts = outcome(ward(tmp_path, GLUCOSE, 120, more=partly), "hypoglycemia")
    assert (len(labels), max(labels), counts["values_in_other_units"]) == (100, 100, 50)
    assert "a unit that the site doesn't list" in counts["note"]


def test_real_extremes_and_the_bound_of_an_assay_are_not_taken_for_a_unit(tmp_path):
    low = [stay(n, event(2, GLUCOSE, 100), event(30, GLUCOSE, 10 if n % 2 else n / 4)) for n in range(101, 201)]
    labels, counts = outcome(ward(tmp_path, GLUCOSE, 120, more=low), "hypoglycemia")
    assert (sum(labels.values()), counts["note"]) == (100, None)


@pytest.mark.parametrize(("factor", "scaled", "spread"), [(2.66, 30, 0.01), (17.1, 10, 0.3), (0.001, 50, 0.7)])
def test_two_scales_are_found_in_a_concept_of_the_users_own(tmp_path, factor, scaled, spread):
    for folder, checked in ((tmp_path / "checked", True), (tmp_path / "vouched for", False)):
        folder.mkdir()
        data = ward(folder, OWN, 37, factor, scaled, spread, concepts={"own": {"codes": OWN, "check_units": checked}})
        labels, counts = outcome(data, "peak", outcomes=PEAK)
        assert (len(labels), "two scales" in (counts["note"] or "")) == ((0, True) if checked else (100, False))


@pytest.mark.parametrize("spread", [0.01, 0.5, 2])
def test_one_scale_passes_however_wide(tmp_path, spread):
    data = ward(tmp_path, OWN, 37, spread=spread, concepts={"own": {"codes": OWN}})
    assert len(data.labels("peak", outcomes=PEAK)) == 100


def test_codes_in_several_units_are_not_pooled_without_factors(tmp_path):
    rows = stay(1, event(30, "LAB//own//mg", 1)), stay(2, event(30, "LAB//own//g", 1))
    labels, counts = outcome(
        hospital(tmp_path, *rows, concepts={"own": {"codes": "LAB//own//*"}}), "peak", outcomes=PEAK
    )
    assert not labels
    assert "name several units" in counts["note"]


@pytest.mark.parametrize(
    ("limit", "cause"), [(38.5, "too many values meet"), (400, "no value comes near"), (101, None)]
)
def test_a_threshold_in_another_unit_than_the_values_gives_no_labels(tmp_path, limit, cause):
    data = ward(tmp_path, OWN, 98.6, spread=0.01, concepts={"own": {"codes": OWN}})
    labels, counts = outcome(data, "fever", outcomes={"fever": {"kind": "threshold", "any_of": [f"own > {limit}"]}})
    assert (not labels and cause in counts["note"]) if cause else len(labels) > 90


@pytest.mark.parametrize(
    ("values", "zero_is_absent", "expected"),
    [
        ([0, 0, 0], None, []),
        ([0, 0, 0], False, [1, 1, 1]),
        ([0, 0, 1], None, [0, 0, 1]),
        ([0, 0, 2.5], None, []),
        ([0, 0, 2.5], True, [0, 0, 1]),
        ([0, 1, 2, 3, 4], None, [1] * 5),
    ],
)
def test_zeros_make_onsets_only_where_their_meaning_is_clear(tmp_path, values, zero_is_absent, expected):
    rows = [stay(n, event(30, NOREPINEPHRINE, value)) for n, value in enumerate(values, start=1)]
    data = hospital(tmp_path, *rows, concepts={"vasopressor": {"zero_is_absent": zero_is_absent}})
    labels, counts = outcome(data, "vasopressor")
    assert list(labels.values()) == expected
    assert ("holds only zeros" in (counts["note"] or "")) == counts["fix_site"] == (not expected)


def test_the_simulators_data_has_no_suspect_value(simulated):
    assert set(simulated.labelled().summary["note"]) == {None}
