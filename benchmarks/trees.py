"""The trees with their features and their search, against scikit-learn's on dense features."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import dense_trees, stages
from benchmarks.inputs import Inputs
from benchmarks.measure import Measured, require_agreement
from benchmarks.probes import score
from benchmarks.sparse_events import HOURS, SparseCohort
from repbench.config.arms import Tokenization
from repbench.evaluation.baselines.features import Featurizer
from repbench.evaluation.baselines.trees import Trees
from repbench.evaluation.prediction import Fitter, feature_rows, predict_outcomes
from repbench.io.memory import peak_mb

ADMISSIONS, SEED = 10_000, 42
TASKS = {f"{task}_{number}": task for task in ("binary", "regression") for number in range(4)}


def with_lightgbm(given: SparseCohort) -> Fitter:
    featurizer, events = Featurizer(Tokenization()), given.events
    columns = featurizer.columns(events.training, stages.planned().settings.protocol.min_code_patients)
    features = featurizer.features(events, columns)
    print(f"  {len(columns):,} codes make {features.shape[1]:,} columns, with {features.nnz:,} entries", flush=True)
    return Trees(features, (events.samples["split"] == "train").arg_true().to_numpy(), given.tasks, SEED).fit


def with_scikit_learn(given: SparseCohort) -> Fitter:
    summariser, events = dense_trees.Summariser(Tokenization(), HOURS), given.events
    training = events.training.samples["admission_id"]
    columns = summariser.columns(events.shards, events.codes, training, dense_trees.COLUMNS)
    features = summariser.features(events.shards, events.codes, columns, events.samples["admission_id"])
    return partial(dense_trees.fit_trees, features, given.tasks, SEED)


def seconds_and_score(side: Callable[[SparseCohort], Fitter], given: SparseCohort) -> tuple[float, float]:
    """The CPU time from the stored events to the predictions, and the mean held-out score."""
    started, rows = time.process_time(), feature_rows(given.events.samples["sample_id"], given.events.samples)
    # Our fits take one thread. More would charge the peer for the time that its threads wait for each other.
    with threadpool_limits(1):
        found = predict_outcomes(rows, given.labels, given.tasks, side(given)).predictions
    seconds = time.process_time() - started
    scores = [
        score(task, *found.filter(outcome=outcome).select("label", "prediction").to_numpy().T)
        for outcome, task in given.tasks.items()
    ]
    print(f"  {side.__name__}: {seconds:.1f} s of CPU time, and a mean score of {np.mean(scores):.4f}", flush=True)
    return seconds, float(np.mean(scores))


def run(inputs: Inputs) -> list[Measured]:
    given = SparseCohort.simulate(inputs.scratch, ADMISSIONS, TASKS)
    (ours, our_score), memory = seconds_and_score(with_lightgbm, given), peak_mb()
    baseline, their_score = seconds_and_score(with_scikit_learn, given)
    require_agreement("The peer's mean score less ours", their_score - our_score, 0)
    return [Measured("trees", ours, baseline, memory)]
