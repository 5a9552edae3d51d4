import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from helpers.hospitals import SECOND, at, event, hospital, ingest, plan, stay
from repbench.cohort.events import BODY_SLOT, DISCHARGE_SLOT, EVENT_SCHEMA, PREFIX, microseconds, static_code
from repbench.cohort.sample_events import SampleEvents
from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.features import FEATURES, MEASURED_ZERO, Featurizer
from repbench.evaluation.baselines.screening import SHRINKAGE, ColumnScreen
from repbench.evaluation.baselines.trees import SCREENED_COLUMNS, Trees
from repbench.evaluation.prediction import Labelled, feature_rows, predict_outcomes

ZERO = np.float32(MEASURED_ZERO)
ALL_FAMILIES = Featurizer(Tokenization())


def features_of(data, featurizer=ALL_FAMILIES, min_patients=1, max_columns=None):
    events = data.sample_events(featurizer.spec)
    columns = featurizer.columns(events.training, min_patients, max_columns)
    return columns, featurizer.features(events, columns)


def of_code(columns, features, code):
    ((column, width),) = columns.filter(code=code).select("column", "width").rows()
    return features[:, column : column + width].toarray().tolist()


def fitted(features, labels, task="binary", tuning_rows=100):
    """On the first 600 rows. Those from 700 on are left for the test."""
    rows, tuning = np.arange(len(labels)), slice(600, 600 + tuning_rows)
    trees = Trees(sparse.csr_matrix(features, dtype=np.float32), rows[:600], {"it": task}, 0)
    fit = trees.fit("it", Labelled(rows[:600], labels[:600]), Labelled(rows[tuning], labels[tuning]))
    return fit, fit.scores(rows[700:])


def test_the_features_of_the_trees_by_hand(tmp_path):
    values = [event(1, "LAB//1", 5), event(12, "LAB//1", 9), event(21, "LAB//1", 2), event(23, "LAB//1", 4)]
    first = stay(1, *values, event(24, "LAB//1"), event(24 + SECOND, "LAB//1", 99), event(5, "VITAL//1", 1))
    second = stay(2, event(1, "LAB//2"), event(30, "LAB//3", 1), event(13, "LAB//1", 0))
    data = hospital(tmp_path, first, second, stay(3, event(1, "LAB//4", 1)), splits={3: "held_out"})
    columns, features = features_of(data, Featurizer(Tokenization(families=("lab",))))
    assert [code for code in columns["code"] if code.startswith(("LAB", "VITAL", "DISCHARGE"))] == ["LAB//1", "LAB//2"]
    assert of_code(columns, features, "LAB//1") == [
        [5, 3, 2, 4, 2, 9, 5, 3, 4],
        [1, 1, 0, ZERO, ZERO, ZERO, ZERO, ZERO, 0],
        [0] * 9,
    ]
    assert of_code(columns, features, "LAB//2") == [[0, 0, 0], [1, 0, 0], [0, 0, 0]]


def features_by_loop(events):
    """Of one admission's (hours, value) pairs for one code, in order of time."""
    windows = [[value for hours, value in events if start < hours <= 24] for start in (-np.inf, 12, 21)]
    everything, *recent = ([value for value in window if value is not None] for window in windows)
    extremes = [everything[-1], min(everything), max(everything)] if everything else [None] * 3
    values = [*extremes, *(np.mean(own) if own else None for own in (everything, *recent))]
    return [*map(len, windows), *(0 if value is None else value or ZERO for value in values)]


@given(
    events=st.lists(
        st.tuples(
            st.integers(0, 3),
            st.sampled_from([-2, 0, 12, 13, 21, 22, 24, 25]),
            st.integers(0, 1),
            st.none() | st.integers(-2, 2),
        ),
        max_size=40,
    ),
    shard_of=st.lists(st.integers(0, 2), min_size=4, max_size=4),
    ids=st.permutations(range(4)),
)
def test_the_features_equal_a_plain_loop_however_admissions_are_sharded_and_ordered(events, shard_of, ids):
    events = sorted(events, key=lambda row: row[:2])
    rows = [(admission, slot, 0, 2, None) for admission in ids for slot in (*range(BODY_SLOT), DISCHARGE_SLOT)]
    rows += [(admission, BODY_SLOT, microseconds(hours), code, value) for admission, hours, code, value in events]
    rows.sort(key=lambda row: row[:2])
    schema = dict(list(EVENT_SCHEMA.items())[:5])
    shards = [pl.DataFrame([row for row in rows if shard_of[row[0]] == n], schema, orient="row") for n in range(3)]
    times, described = {"admitted": at(0), "prediction_time": at(24)}, dict.fromkeys(PREFIX, "UNK") | {"age": 50.0}
    samples = pl.DataFrame({"admission_id": ids, "shard": [shard_of[own] for own in ids], **times, **described})
    names = ["a", "b", "c", *samples.select(map(static_code, PREFIX)).row(0)]
    codes = pl.DataFrame({"code": names, "role": "event", "family": "lab"})
    columns = pl.DataFrame({"code": ["b", "a"], "column": [0, len(FEATURES)], "width": len(FEATURES)})
    features = ALL_FAMILIES.features(SampleEvents(samples, shards, codes), columns)
    for number, code in enumerate("ab"):
        expected = [features_by_loop([(h, v) for a, h, c, v in events if (a, c) == (own, number)]) for own in ids]
        np.testing.assert_allclose(of_code(columns, features, code), expected, rtol=1e-6)


def test_a_code_needs_enough_training_patients_and_so_do_its_values(tmp_path, caplog):
    twice = [stay(n, event(200 * n + 1, "LAB//1", 1), start=200 * n, end=200 * n + 99, patient=1) for n in (1, 2)]
    others = [stay(3, event(1, "LAB//2", 1)), stay(4, event(1, "LAB//2")), stay(5, event(1, "LAB//1", 1))]
    data = hospital(tmp_path, *twice, *others, splits={5: "tuning"})
    with caplog.at_level("INFO", "repbench"):
        columns, features = features_of(data, min_patients=2)
    assert "LAB//1" not in columns["code"]
    assert of_code(columns, features, "LAB//2") == [[0, 0, 0], [0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert "1 of them without their values" in caplog.text
    assert "Left out: 1 with too few patients" in caplog.text
    assert "LAB" not in caplog.text


def test_the_rarest_codes_are_the_ones_left_out_and_they_are_counted(simulated, caplog):
    every, _ = features_of(simulated)
    with caplog.at_level("INFO", "repbench"):
        few, features = features_of(simulated, max_columns=20)
    assert few.equals(every.head(len(few)))
    assert 20 <= features.shape[1] < 20 + len(FEATURES)
    assert f"{len(every) - len(few)} past baseline_features" in caplog.text


def test_without_any_common_code_the_trees_predict_the_prevalence(simulated):
    _, features = features_of(simulated, min_patients=10_000)
    _, scores = fitted(features, np.float64(np.arange(features.shape[0]) % 4 == 0))
    assert scores == pytest.approx(np.log(1 / 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_tuning", [True, False])
def test_trees_find_an_interaction_beside_an_empty_column_and_print_nothing(has_tuning, capfd):
    features = np.column_stack([np.random.default_rng(0).normal(size=(900, 2)), np.zeros(900)])
    labels = np.float64(features[:, 0] * features[:, 1] > 0)
    fit, scores = fitted(features, labels, tuning_rows=100 * has_tuning)
    assert roc_auc_score(labels[700:], scores) > 0.95
    assert bool(fit.notes) != has_tuning
    assert capfd.readouterr() == ("", "")


def test_trees_tell_a_measured_zero_from_no_measurement():
    values = np.random.default_rng(0).choice([-1, 0, ZERO, 1], size=(900, 1))
    labels = np.float64(values[:, 0] == ZERO)
    assert roc_auc_score(labels[700:], fitted(values, labels)[1]) == 1


def test_a_regression_keeps_its_units_and_ignores_a_wild_label():
    features = np.random.default_rng(0).normal(size=(900, 1))
    labels = 100 + 10 * features[:, 0]
    labels[0] = 1e6
    assert np.median(np.abs(fitted(features, labels, "regression")[1] - labels[700:])) < 1


def test_many_copies_of_one_signal_do_not_crowd_out_a_weaker_one():
    rng = np.random.default_rng(0)
    strong, weak = rng.normal(size=(2, 900, 1))
    features = np.hstack([strong + 0.01 * rng.normal(size=(900, 3 * SCREENED_COLUMNS)), weak])
    labels = (1.5 * strong + weak)[:, 0]
    first, again = (fitted(features, labels, "regression")[1] for _ in range(2))
    # The strong one alone reaches 0.83.
    assert spearmanr(first, labels[700:]).statistic > 0.93
    np.testing.assert_array_equal(first, again)


@given(seed=st.integers(0, 1000), height=st.integers(1, 2500))
def test_a_gain_is_the_sum_of_squares_between_quartiles_and_absence(seed, height):
    rng = np.random.default_rng(seed)
    dense, rows = np.float32(rng.integers(-3, 9, (height + 5, 3))), rng.permutation(height + 5)[:height]
    target, expected = rng.normal(size=height), []
    for column in dense[rows].T:
        edges = np.quantile(column[column != 0], [0.25, 0.5, 0.75], method="lower") if column.any() else []
        groups = np.where(column == 0, -1, np.searchsorted(edges, column))
        parts = [(target - target.mean())[groups == group] for group in np.unique(groups)]
        expected.append(sum(part.sum() ** 2 / (len(part) + SHRINKAGE) for part in parts))
    assert ColumnScreen.fitted_on(sparse.csr_matrix(dense), rows).gains(rows, target) == pytest.approx(expected)


def test_the_trees_predict_peak_creatinine_on_eicu(real_data, tmp_path):
    data = ingest(tmp_path / "meds", data=str(real_data / "eicu-demo-meds"))
    rows, tasks = feature_rows(data.samples["sample_id"], data.samples), {"peak_creatinine": "regression"}
    _, features = features_of(data, min_patients=plan().settings.protocol.min_code_patients)
    trees = Trees(features, rows.filter(split="train")["row"].to_numpy(), tasks, 42)
    found = predict_outcomes(rows, data.labelled().labels, tasks, trees.fit).predictions
    assert spearmanr(found["label"], found["prediction"]).statistic >= 0.8
