import numpy as np
import pytest
from scipy.stats import norm, spearmanr
from sklearn.metrics import roc_auc_score

from repbench.checks.findings import concept_warnings
from repbench.checks.precision import expected_width
from repbench.checks.tokenizations import profile, threshold_survival
from repbench.cohort.concepts import summarise_concepts
from support import event, hospital, plan, stay

OUTCOMES = plan().settings.outcomes
K = "LAB//50971//mEq/L"


def measured(code, values):
    return [event(30, code, float(value)) for value in values]


def concepts(data):
    return summarise_concepts(data.shards, data.codes, data.site.concepts)


def test_a_concepts_summary_by_hand(tmp_path):
    rows = [*measured("LAB//51222//g/L", range(50, 151)), *measured("LAB//50811//%", [1, 2]), *measured(K, [4])]
    table = concepts(hospital(tmp_path, stay(1, *rows, event(30, "LAB//51222//g/L"))))
    shown = "unit", "multiply", "events", "values", "p01", "median", "p99"
    assert table.filter(concept="hemoglobin").select(shown).rows() == [
        ("%", None, 2, 2, None, None, None),
        ("g/L", 0.1, 102, 101, 5.1, 10, 14.9),
    ]
    assert table.filter(concept="potassium").select("values", "median").rows() == [(1, None)]
    assert table.filter(concept="sodium").select("code", "events").rows() == [(None, 0)]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        (measured("LAB//50931//mg/dL", np.linspace(3, 12, 50)), "glucose < 54, sits implausibly: most values"),
        (measured("LAB//51222//g/dL", range(70, 150)), "hemoglobin < 7, sits implausibly: LAB//51222//g/dL runs from"),
        (measured("LAB//50931//g/L", [1]), "the site lists no unit g/L"),
        (measured("VITAL//220179//mmHg", np.linspace(12, 22, 50)), "of VITAL//220179//mmHg is implausible"),
        (measured("LAB//50912//mg/dL", [1] * 20) + measured("LAB//50912//UNK", [88] * 20), "medians run from 1 to 88"),
        (measured("INFUSION_START//221906", [0, 0, 1]), "67% of INFUSION_START//221906 is 0, and counts as an onset"),
        (measured("LAB//50931//mmol/L", np.linspace(3, 12, 50)), None),
    ],
)
def test_a_wrong_unit_or_a_flag_draws_a_warning(tmp_path, rows, warning):
    found = [text for _, text in concept_warnings(concepts(hospital(tmp_path, stay(1, *rows))), OUTCOMES)]
    assert any(warning in text for text in found) if warning else not found


def test_units_pooled_without_a_conversion_draw_a_warning(tmp_path):
    rows = measured("LAB//x//mg", [1]) + measured("LAB//x//g", [1])
    data = hospital(tmp_path, stay(1, *rows), concepts={"x": {"codes": "LAB//x//*"}})
    outcomes = {"peak": OUTCOMES["peak_bnp"].model_copy(update={"concept": "x"})}
    assert "Values in g and mg are pooled" in dict(concept_warnings(concepts(data), outcomes))["x"]


def test_the_simulators_data_draws_none(simulated):
    assert not list(concept_warnings(concepts(simulated), OUTCOMES))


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
    found = profile(tokenizer, data.timelines(tokenizer), [counts for _, counts in data.tokenized(tokenizer)])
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
