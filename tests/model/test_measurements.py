"""Every tokenization reads back as the same measurements."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from helpers.hospitals import event, hospital, stay
from repbench.errors import RepbenchError
from repbench.model.measurements import read_measurements

K, DRUG = "LAB//50971//mEq/L", "MEDICATION//A"
FORMS = {
    "unfused": {"bins": 4},
    "fused": {"bins": 4, "fused": True},
    "xval": {"values": "xval"},
    "scores": {"values": "scores", "bins": 100},
    "none": {"values": "none"},
    "exact": {"values": "exact"},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Potassium runs from 0 to 100 in training, so its quartiles are 25, 50 and 75."""
    training = stay(1, *(event(1, K, value / 10) for value in range(1001)), event(2, DRUG))
    later = stay(2, event(1, K, 30), event(2, DRUG), event(3, K), event(4, K, 90))
    return hospital(tmp_path_factory.mktemp("data"), training, later, splits={2: "held_out"})


def read(data, form, **options):
    tokenizer = data.fit(**FORMS[form])
    timelines = data.timelines(tokenizer)
    _, codes, scores = read_measurements(timelines[1], timelines.layout, **options)
    return [tokenizer.codes[code] for code in codes], scores


@pytest.mark.parametrize(
    ("form", "options", "expected"),
    [
        ("unfused", {}, norm.ppf([3 / 8, 7 / 8])),
        ("fused", {}, norm.ppf([3 / 8, 7 / 8])),
        ("fused", {"within_bins": True}, [norm.ppf(0.3), 2.807]),
        ("xval", {}, [-20 * 1.35 / 50, 40 * 1.35 / 50]),
        ("scores", {}, norm.ppf([0.3, 0.9])),
        ("none", {}, [np.nan, np.nan]),
        ("exact", {}, [30, 90]),
    ],
)
def test_each_form_gives_the_events_without_the_discharge_and_what_it_keeps_of_their_values(
    data, form, options, expected
):
    codes, scores = read(data, form, **options)
    assert codes[-4:] == [K, DRUG, K, K]
    assert codes == read(data, "exact")[0]
    np.testing.assert_allclose(scores[-4:], [expected[0], np.nan, np.nan, expected[1]], atol=1e-3)


def test_normal_scores_are_those_of_the_training_ranks_with_ties(tmp_path):
    values = np.sort(np.random.default_rng(0).lognormal(size=3000).round(1).clip(min=0.5))
    data = hospital(tmp_path, stay(1, *(event(1 + n / 1000, K, value) for n, value in enumerate(values))))
    timelines = data.timelines(data.fit(**FORMS["scores"]))
    scores = read_measurements(timelines[0], timelines.layout).scores[-3000:]
    assert (np.diff(scores) >= 0).all()
    np.testing.assert_allclose(norm.cdf(scores), (rankdata(values) - 0.5) / 3000, atol=0.011)


def test_the_quantiles_of_a_code_with_few_values_give_away_neither_extreme(tmp_path):
    def stored(name, lowest, highest):
        stays = (stay(n, event(1, K, value)) for n, value in enumerate([lowest, *range(10), highest], 1))
        (tmp_path / name).mkdir()
        return hospital(tmp_path / name, *stays).fit(**FORMS["scores"]).breakpoints

    assert stored("a", -1, 20) == stored("b", -70, 999)


def test_fused_timelines_of_the_first_format_are_refused_and_not_misread(data):
    timelines = data.timelines(data.fit(**FORMS["fused"]))
    with pytest.raises(RepbenchError, match="Delete results/tokens"):
        read_measurements(timelines[1], replace(timelines.layout, fused_bins=None))
