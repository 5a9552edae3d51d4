import numpy as np
import polars as pl
import pytest
from scipy.stats import norm, spearmanr
from sklearn.metrics import roc_auc_score

from helpers.hospitals import event, hospital, plan, stay
from repbench.checks.precision import expected_width
from repbench.checks.tokenizations import threshold_survival, tokenization_summary

OUTCOMES = plan().settings.outcomes
K = "LAB//50971//mEq/L"


def measured(code, values):
    return [event(30, code, float(value)) for value in values]


def test_a_concepts_summary_by_hand(tmp_path):
    rows = [*measured("LAB//51222//g/L", range(50, 151)), *measured("LAB//50811//%", [1, 2]), *measured(K, [4, 538])]
    table = hospital(tmp_path, stay(1, *rows, event(30, "LAB//51222//g/L"))).concept_table(floor=1)
    shown = "unit", "multiply", "events", "values", "p01", "median", "p99"
    assert table.filter(concept="hemoglobin").select(shown).rows() == [
        ("%", None, 2, 2, None, None, None),
        ("g/L", 0.1, 102, 101, 5.1, 10, 14.9),
    ]
    assert table.filter(concept="potassium").select("values", "implausible").rows() == [(2, 1)]
    assert table.filter(concept="sodium").select("code", "events").rows() == [(None, 0)]


def test_the_summary_names_a_code_and_gives_its_percentiles_only_for_enough_patients(tmp_path):
    sodium, free_text = "LAB//50983//mEq/L", "LAB//50971//called to Dr Jones"
    everyone = [stay(n, event(30, K, 4), event(30, sodium, 140 if n > 1 else None)) for n in range(1, 12)]
    one_patient = [stay(n, event(30, free_text, 4), start=0, patient=1) for n in range(100, 130)]
    table = hospital(tmp_path, *everyone, *one_patient).concept_table(floor=11).filter(pl.col("events") > 0)
    assert table.select("code", "unit", "events", "events_patients", "median").rows() == [
        (K, "mEq/L", 11, 11, 4),
        ("[rare codes]", None, 30, 1, None),
        (sodium, "mEq/L", 11, 11, None),
    ]


@pytest.mark.parametrize(
    ("axes", "sharing"), [({"bins": 2}, 4), ({"bins": 4, "fused": True}, 2), ({"bins": 8}, 1), ({"values": "xval"}, 1)]
)
def test_whether_a_threshold_survives_binning(tmp_path, axes, sharing):
    data = hospital(tmp_path, stay(1, *measured(K, [3, 3.5, 4, 4.5, 5, 5.5, 6, 6.5])))
    counts = data.counts()
    table = threshold_survival(data.fit(**axes), counts, OUTCOMES, data.site.concepts).drop("tokenization", "condition")
    assert table.rows()[:2] == [("hyperkalemia", 1, sharing, sharing == 1), ("severe_hypokalemia", 0, 0, None)]


def test_collapsed_bins_are_counted(tmp_path):
    data = hospital(tmp_path, stay(1, *measured(K, range(20)), *measured("LAB//1//x", [0] * 20)))
    tokenizer = data.fit()
    found = tokenization_summary(
        tokenizer, data.timelines(tokenizer), data.early(tokenizer), [counts for _, counts in data.tokenized(tokenizer)]
    )
    assert (found["binned_codes"], found["codes_with_collapsed_bins"], found["median_bins_reached"]) == (2, 1, 6)
    assert (found["early_length_p50"], found["full_length_p50"]) == (8, 8 + 1 + 80 + 1 + 2)


def test_expected_widths_agree_with_a_simulation():
    rng, labels = np.random.default_rng(0), np.arange(300) < 100
    areas = [roc_auc_score(labels, labels * 2**0.5 * norm.ppf(0.8) + rng.normal(size=300)) for _ in range(600)]
    pairs = rng.multivariate_normal([0, 0], [[1, 0.518], [0.518, 1]], (600, 300))
    correlations = [spearmanr(pair).statistic for pair in pairs]
    for simulated, positives in ((areas, 100), (correlations, None)):
        width = np.ptp(np.percentile(simulated, [2.5, 97.5]))
        assert expected_width(300, positives, 0.95) == pytest.approx(width, rel=0.15)
    assert expected_width(300, 0, 0.95) is None
