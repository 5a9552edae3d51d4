"""Gradient-boosted trees, stopped by the tuning loss."""

from collections.abc import Mapping

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from repbench.evaluation.prediction import Array, Fit, Sample, flaw_of, headline_score

MOST_TREES, DEFAULT_TREES, PATIENCE = 500, 100, 10
LEAF_ADMISSIONS, SHARE_OF_FEATURES, RATE = 20, 0.3, 0.1


def fit_trees(features: Array, tasks: Mapping[str, str], seed: int, outcome: str, train: Sample, tuning: Sample) -> Fit:
    is_binary = tasks[outcome] == "binary"
    leaf, flaw = min(LEAF_ADMISSIONS, max(1, len(train.labels) // 10)), flaw_of(tuning.labels, is_binary)
    # No leaf can rest on a value that fewer admissions have.
    usable = np.flatnonzero(np.isfinite(features)[train.rows].sum(axis=0) >= leaf)
    model = (HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor)(
        learning_rate=RATE,
        max_iter=DEFAULT_TREES if flaw else MOST_TREES,
        min_samples_leaf=leaf,
        max_features=SHARE_OF_FEATURES,
        early_stopping=not flaw,
        n_iter_no_change=PATIENCE,
        random_state=seed,
    )

    def inputs(rows: Array) -> Array:
        """In float64, or scikit-learn would hold a copy beside them."""
        return features[np.ix_(rows, usable)].astype(np.float64)

    judged_on = {} if flaw else {"X_val": inputs(tuning.rows), "y_val": tuning.labels}
    model.fit(inputs(train.rows), train.labels, **judged_on)

    def scores(rows: Array) -> Array:
        return (model.decision_function if is_binary else model.predict)(inputs(rows))

    if flaw:
        return Fit(scores, None, None, [f"default number of trees: the tuning split has {flaw}"])
    return Fit(scores, None, headline_score(tuning.labels, scores(tuning.rows), is_binary), [])
