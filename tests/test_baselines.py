from collections import Counter
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from repbench.baselines.bag import bag_of_tokens
from repbench.baselines.summaries import Summariser
from repbench.baselines.trees import fit_trees
from repbench.checks.future import rewrite_sample
from repbench.config.arms import Tokenization
from repbench.errors import RepbenchError
from repbench.evaluation.prediction import Sample, numbered, predict_outcomes
from support import SECOND, event, hospital, ingest, stay

NAN = np.nan


def features_of(data, summariser, most=2048):
    admissions = data.cohort.admissions
    columns = summariser.columns(data.shards, data.codes, admissions.filter(split="train")["admission_id"], most)
    return columns, summariser.features(data.shards, data.codes, columns, admissions["admission_id"])


def test_the_features_of_the_trees_by_hand(tmp_path):
    values = [event(1, "LAB//1", 5), event(2, "LAB//1", 9), event(3, "LAB//1", 2), event(24, "LAB//1", 4)]
    first = stay(1, *values, event(24, "LAB//1"), event(24 + SECOND, "LAB//1", 99), event(5, "VITAL//1", 1))
    second, unseen = stay(2, event(1, "LAB//2"), event(30, "LAB//3", 1)), stay(3, event(1, "LAB//4", 1))
    data = hospital(tmp_path, first, second, unseen, splits={3: "held_out"})
    columns, features = features_of(data, Summariser(Tokenization(families=("lab",)), 24))
    assert not [code for code in columns["code"] if code.startswith(("VITAL", "DISCHARGE"))]
    assert columns.tail(2).select("code", "width").rows() == [("LAB//1", 4), ("LAB//2", 1)]
    np.testing.assert_equal(features[:, -5:], [[5, 4, 2, 9, 0], [0, NAN, NAN, NAN, 1], [0, NAN, NAN, NAN, 0]])


def test_the_rarest_codes_are_the_ones_left_out_and_they_are_counted(simulated, caplog):
    every, _ = features_of(simulated, Summariser(Tokenization(), 24))
    with caplog.at_level("INFO", "repbench"):
        few, features = features_of(simulated, Summariser(Tokenization(), 24), most=20)
    assert few.equals(every.head(len(few)))
    assert 20 <= features.shape[1] < 24
    assert f"{len(every) - len(few)} rarer ones are left out" in caplog.text


def test_the_audit_of_the_trees_fails_on_a_cut_that_is_one_second_late(simulated, simulated_meds, tmp_path):
    admissions = simulated.cohort.admissions
    rewritten = rewrite_sample(simulated_meds, tmp_path / "meds", admissions, simulated.site.coding, 24)

    def audit(hours):
        columns, features = features_of(simulated, summariser := Summariser(Tokenization(), hours))
        summariser.audit(features, admissions["admission_id"], columns, rewritten)

    audit(24)
    with pytest.raises(RepbenchError, match="Leakage audit of the trees"):
        audit(24 + SECOND)


@pytest.mark.parametrize("has_tuning", [True, False])
def test_trees_find_an_interaction_beside_an_empty_column(has_tuning):
    features = np.column_stack([np.random.default_rng(0).normal(size=(900, 2)), np.full(900, NAN)])
    labels = np.float64(features[:, 0] * features[:, 1] > 0)
    tuning = slice(600, 700 if has_tuning else 600)
    # With every feature on offer, since a third of two is one.
    features = np.tile(features, 4)
    rows = np.arange(900)
    fit = fit_trees(
        features, {"it": "binary"}, 0, "it", Sample(rows[:600], labels[:600]), Sample(rows[tuning], labels[tuning])
    )
    assert roc_auc_score(labels[700:], fit.scores(rows[700:])) > 0.95
    assert bool(fit.notes) != has_tuning


def test_trees_predict_peak_creatinine_on_eicu(real_data, tmp_path):
    data = ingest(tmp_path / "meds", data=str(real_data / "eicu-demo-meds"))
    admissions, (_, features) = data.cohort.admissions, features_of(data, Summariser(Tokenization(), 24))
    rows, tasks = numbered(admissions["admission_id"], admissions), {"peak_creatinine": "regression"}
    found = predict_outcomes(rows, data.labelled().labels, tasks, partial(fit_trees, features, tasks, 42)).predictions
    assert spearmanr(found["label"], found["prediction"]).statistic >= 0.75


def test_the_bag_counts_the_early_tokens_that_most_training_timelines_have(simulated):
    timelines = simulated.timelines(simulated.fit())
    spread = Counter(token for row in timelines.rows_in("train") for token in set(timelines.early(row).tokens.tolist()))
    kept = sorted(spread, key=lambda token: (-spread[token], token))[:30]
    bag, row = bag_of_tokens(timelines, 30), timelines.rows_in("held_out")[0]
    counts = Counter(timelines.early(row).tokens.tolist())
    state = bag.filter(pl.col("admission_id") == timelines.admission_ids[row])["state"].item()
    assert np.expm1(state.to_numpy()).round().tolist() == [counts[token] for token in kept]
