"""The baselines do the same work as we do, and their checks of that can fail."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from benchmarks import ingest, stock, trees
from benchmarks.measure import require_agreement
from benchmarks.sparse_events import SparseCohort
from helpers.hospitals import event, rows_of, stay
from repbench.io.timelines import Layout
from repbench.model.extract import hidden_states
from repbench.model.network import initial_model
from repbench.model.pretrain import Pretraining
from repbench.model.random_timelines import DEMO_EARLY_LENGTHS, random_timelines
from repbench.model.settings import Architecture, Training

CPU = torch.device("cpu")
SMALL = Architecture(16, 32, layers=2, heads=2, head_size=8, context=64)
TIMELINES = random_timelines(20, Layout(50, 6, 4), shortened_by=200)
EARLY = random_timelines(20, TIMELINES.layout, shortened_by=200, deciles=DEMO_EARLY_LENGTHS)
WINDOWED = Training(SMALL, "windowed", "muon", per_batch=1, accumulation=2, weight_decay=0.01, epochs=3)


@pytest.mark.parametrize("training", [WINDOWED, replace(WINDOWED, sequences="packed", optimizer="adamw", per_batch=2)])
def test_a_whole_training_equals_that_of_stock_transformers_on_padded_windows(training):
    ours, theirs = (Pretraining(TIMELINES, training, 0.01, 0, CPU) for _ in range(2))
    losses = stock.our_training(ours)
    assert losses[-1] < losses[0] - 0.1
    assert losses == pytest.approx(stock.train(theirs, padded=True), abs=1e-4)


@pytest.mark.parametrize("by_length", [False, True])
def test_states_at_the_cut_equal_those_of_stock_transformers_on_padded_batches(by_length):
    model = initial_model(SMALL, TIMELINES.layout, 0)
    ours = hidden_states(model, EARLY, CPU)["state"].to_pylist()
    np.testing.assert_allclose(ours, stock.extract(model, EARLY, CPU, by_length), atol=1e-5)


@pytest.mark.parametrize(("value", "apart"), [(80, 0), (81, 2)])
def test_ingestion_is_compared_event_by_event(tmp_path, value, apart):
    sides = {"ours": event(3, "VITAL//1//UNK", 80, began=2), "theirs": event(2, "LAB//1// ", value)}
    for side, row in sides.items():
        (tmp_path / side / "data").mkdir(parents=True)
        pl.concat([rows_of(stay(1, row))] * 2).write_parquet(tmp_path / side / "data" / "0.parquet")
    assert ingest.events_apart(tmp_path / "ours", tmp_path / "theirs") == apart


def test_the_trees_and_their_peer_both_learn_the_made_up_cohort(tmp_path):
    given = SparseCohort.simulate(tmp_path, 1500, {"it": "regression"})
    for side in (trees.with_lightgbm, trees.with_scikit_learn):
        assert trees.seconds_and_score(side, given)[1] > 0.2


@pytest.mark.parametrize("difference", [0.002, np.nan])
def test_a_disagreement_ends_a_benchmark(difference):
    with pytest.raises(AssertionError, match="disagree"):
        require_agreement("Scores", difference, 0.001)
