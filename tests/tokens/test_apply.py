"""Complete timelines worked by hand."""

import numpy as np
import pytest

from helpers.hospitals import SECOND, event, hospital, personal, prepare, rows_of, spelled, stay, write_meds
from repbench.errors import RepbenchError
from repbench.io.timelines import Timelines, write_timelines
from repbench.tokens.tokenizer import Tokenizer

K, DRUG, PULSE = "LAB//50971//mEq/L", "MEDICATION//Heparin//Given", "VITAL//220045//bpm"
MINUTE = 1 / 60
PREFIX = ["[START]", "RACE//UNK", "LANGUAGE//UNK", "SEX//F", "AGE", "INSURANCE//UNK", "MARITAL_STATUS//UNK"]
PREFIX += ["ADMISSION_TYPE//URGENT"]
SUFFIX = ["DISCHARGE_TYPE//HOME", "[END]"]

# Its quartiles are 3, 4 and 6.
TRAINING = [
    *stay(1, *(event(1, K, value, normal=(3, 4)) for value in (2, 3, 4, 6, 9)), event(2, DRUG)),
    *personal(1, None, "GENDER//F"),
]


def held_out(tmp_path, *events, end=100):
    patient = [*stay(2, *events, end=end), *personal(2, None, "GENDER//F")]
    return hospital(tmp_path, TRAINING, patient, splits={2: "held_out"})


def body(data, early=True, window=None, **axes):
    tokenizer = data.fit(**({"bins": 4} if "values" not in axes else {}) | axes)
    timelines = data.early(tokenizer, **(window or {})) if early else data.timelines(tokenizer)
    names = spelled(tokenizer, timelines[1])
    assert names[: len(PREFIX)] == PREFIX
    return names[len(PREFIX) :]


@pytest.fixture
def data(tmp_path):
    return held_out(
        tmp_path,
        event(-2, K, 3),
        event(-2 + 5 * MINUTE - SECOND, DRUG),
        event(1.5 + 59 * SECOND, K, 5),
        event(24, K),
        event(24 + SECOND, K, 6),
        end=30,
    )


def test_unfused_with_time_tokens(data):
    early = [K, "[Q1]", DRUG, "[GAP 2h]", K, "[Q2]", "[GAP 12h]", K]
    assert body(data) == early
    assert body(data, early=False) == [*early, K, "[Q3]", "[GAP 2h]", *SUFFIX]


def test_time_tokens_at_every_edge(tmp_path):
    day, month = 1440, 43830
    edges = np.array([5, 15, 60, 120, 360, 720, day, 3 * day, 7 * day, 14 * day, month, 3 * month, 6 * month]) * 60
    names = [
        f"[GAP {name}]" for name in ["5m", "15m", "1h", "2h", "6h", "12h", "1d", "3d", "1w", "2w", "1mo", "3mo", "6mo"]
    ]
    hours = np.cumsum([*edges, *(edges - 1), 10 * edges[-1]]) / 3600
    data = held_out(tmp_path, *(event(each, DRUG) for each in hours), end=hours[-1])
    assert [name for name in body(data, early=False)[:-2] if name != DRUG] == [*names, *names[:-1], names[-1]]


def test_fused(data):
    assert body(data, fused=True, time_tokens=False) == [f"{K}[Q1]", DRUG, f"{K}[Q2]", K]


def test_minutes_are_whole_and_zero_before_admission(data):
    timeline = data.timelines(data.fit(bins=4, time_tokens=False))[1]
    assert timeline.minutes.tolist() == [0] * len(PREFIX) + [0, 0, 0, 90, 90, 1440, 1440, 1440, 1800, 1800]


def test_soft_weights_and_z_scores_sit_at_the_value_tokens(data):
    nan = np.nan
    soft = data.early(data.fit(bins=4, time_tokens=False))[1].values[len(PREFIX) :]
    np.testing.assert_array_equal(soft, [nan, 0, nan, nan, 0.5, nan])
    assert body(data, values="xval", time_tokens=False) == [K, "[NUM]", DRUG, K, "[NUM]", K]
    z = data.early(data.fit(values="xval", time_tokens=False))[1].values[len(PREFIX) :]
    np.testing.assert_allclose(z, [nan, -0.45, nan, nan, 0.45, nan], rtol=1e-6)


def test_age_is_a_value(tmp_path):
    patients = [[*stay(n, event(1, DRUG)), *personal(n, -n * 365.25 * 24, "MEDS_BIRTH")] for n in (20, 50, 80)]
    data = hospital(tmp_path, *patients)
    tokenizer = data.fit(bins=2)
    timelines = data.early(tokenizer)
    ages = [spelled(tokenizer, timelines[row])[4:6] for row in range(3)]
    assert ages == [["AGE", "[Q0]"], ["AGE", "[Q1]"], ["AGE", "[Q1]"]]


def test_a_stay_that_ends_at_the_prediction_time_shows_no_discharge(tmp_path):
    assert body(held_out(tmp_path, event(0, DRUG), end=24)) == [DRUG]


def test_a_result_stored_after_discharge_comes_before_the_discharge_token(tmp_path):
    data = held_out(tmp_path, event(40, DRUG), end=30)
    assert body(data, early=False) == ["[GAP 1d]", DRUG, *SUFFIX]
    assert data.timelines(data.fit())[1].minutes[-3:].tolist() == [2400] * 3


def test_unseen_codes_and_values_are_counted(tmp_path):
    data = held_out(tmp_path, event(0, "LAB//9//x", 1), event(0, DRUG, 7), event(0, K, float("-inf")))
    assert body(data) == [K, "[UNK]", DRUG]
    assert body(data, values="xval") == [K, "[UNK]", "[NUM]", DRUG, "[NUM]"]
    assert np.isnan(data.early(data.fit(values="xval"))[1].values).all()
    ((_, counts),) = data.tokenized(data.fit())
    assert (counts["unseen_codes"], counts["values_without_statistics"]) == (1, 2)


def test_ties_are_ordered_by_code_and_value_whatever_the_file_says(tmp_path):
    data = held_out(tmp_path, event(0, DRUG), event(0, K, 9), event(0, K, 2), event(0, K))
    assert body(data) == [K, K, "[Q0]", K, "[Q3]", DRUG]


def test_a_fused_vocabulary_has_every_reachable_bin_and_no_other(tmp_path):
    data = hospital(tmp_path, stay(1, *(event(1, K, value) for value in (1, 1, 1, 1, 1, 2, 3))))
    names = data.fit(bins=4, fused=True).vocabulary.names
    assert [name for name in names if name.startswith(K)] == [K, f"{K}[Q0]", f"{K}[Q2]", f"{K}[Q3]"]


def test_anchoring_takes_the_commonest_usable_range_and_else_population_bins(tmp_path):
    ranges = [(3, 5), (3, 5), (2, 6), (None, None), (None, None), (None, None)]
    potassium = [event(1, K, 4, normal=limits) for limits in ranges]
    flat = [event(1, "LAB//1//x", value, normal=(0, 0)) for value in (0, 3, 6, 9)]
    tokenizer = hospital(tmp_path, stay(1, *potassium, *flat)).fit(bins=3, anchoring=(1, 1, 1))
    assert tokenizer.reference_ranges == {K: [3, 5]}
    assert tokenizer.breakpoints == {K: pytest.approx([3, 5]), "LAB//1//x": [3, 6]}


def test_anchoring_without_any_range_is_refused(tmp_path):
    with pytest.raises(RepbenchError, match="no code in the training split has a usable reference range"):
        hospital(tmp_path, stay(1, event(1, K, 4))).fit(bins=3, anchoring=(1, 1, 1))


def test_families_and_cohort(tmp_path):
    in_icu = stay(2, event(0, "ICU_ADMISSION//MICU"), event(0, PULSE, 80), event(0, DRUG))
    data = hospital(tmp_path, TRAINING, in_icu)
    tokenizer = data.fit(cohort="icu", families=("lab", "vital"))
    early = data.early(tokenizer)
    assert data.timelines(tokenizer).ids.tolist() == early.keys["admission_id"].to_pylist() == [2]
    assert spelled(tokenizer, early[0])[len(PREFIX) :] == [PULSE, "[Q9]"]
    assert K not in tokenizer.codes


def test_a_long_timeline_keeps_the_same_latest_events_in_every_arm(tmp_path):
    data = held_out(tmp_path, event(1, K, 2), event(2, K, 3), event(3, K, 4), event(3, DRUG))
    # Beside the 8 of the prefix, the events take 3, 3, 3 and 1 tokens at their widest.
    fits, too_short = {"context": 8 + 7}, {"context": 8 + 6}
    assert body(data, window=fits) == ["[GAP 1h]", K, "[Q1]", "[GAP 1h]", K, "[Q2]", DRUG]
    assert body(data, window=fits, fused=True, time_tokens=False) == [f"{K}[Q1]", f"{K}[Q2]", DRUG]
    assert body(data, window=too_short, fused=True, time_tokens=False) == [f"{K}[Q2]", DRUG]
    assert body(data, window={"context": 8 + 4, "keep_first_tokens": True}) == ["[GAP 1h]", K, "[Q0]", "[GAP 1h]"]
    assert data.early(data.fit(bins=4), context=8 + 10).keys["tokens_left_out"].to_pylist() == [3, 0]


def test_a_saved_tokenizer_and_its_timelines_come_back_unchanged(tmp_path, simulated):
    tokenizer = simulated.fit(bins=20, anchoring=(5, 10, 5), fused=True)
    tokenizer.save(tmp_path / "tokenizer.json", "synthetic")
    loaded = Tokenizer.load(tmp_path / "tokenizer.json")
    assert loaded == tokenizer
    paths = [tmp_path / f"{shard}.arrow" for shard in range(2)]
    for path, (table, _) in zip(paths, simulated.tokenized(loaded), strict=True):
        write_timelines([table], loaded.vocabulary.layout, path, "synthetic")
    opened, expected = Timelines.open(paths), simulated.timelines(tokenizer)
    assert opened.ids.tolist() == simulated.cohort.admissions["admission_id"].to_list()
    for row in range(len(opened)):
        np.testing.assert_equal(opened[row], expected[row])


def test_shards_without_patients_change_nothing(tmp_path):
    rows = rows_of(TRAINING, stay(2, event(1, K, 5)))
    one, many = (prepare(write_meds(tmp_path / str(shards), rows, shards=shards)) for shards in (1, 9))
    assert many.fit() == one.fit()
    assert many.labelled().labels.equals(one.labelled().labels)
    np.testing.assert_equal(many.timelines(many.fit())[1], one.timelines(one.fit())[1])
    np.testing.assert_equal(many.early(many.fit())[1], one.early(one.fit())[1])


@pytest.mark.parametrize("axes", [{}, {"fused": True}, {"bins": 20, "anchoring": (5, 10, 5)}])
@pytest.mark.parametrize(("tied_minimum", "tokens"), [("own_bin", 2), ("shared_bin", 1)])
def test_a_minimum_whose_ties_would_fill_the_only_bin_gets_its_own(tmp_path, axes, tied_minimum, tokens):
    values = [0] * 95 + [1, 2, 3, 4, 5]
    data = hospital(tmp_path, *(stay(n, event(1, K, value, normal=(0, 9))) for n, value in enumerate(values, start=1)))
    tokenizer = data.fit(tied_minimum=tied_minimum, **axes)
    timelines = data.early(tokenizer)
    last = [timelines[row].tokens[-1] for row in range(len(values))]
    assert (len(set(last[:95])), len(set(last[95:])), len(set(last))) == (1, 1, tokens)
