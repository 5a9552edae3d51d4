"""The baseline that the paper lacks: logistic regression on the TF-IDF of the words that the other arms read."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from repbench.notes.examples import Examples
from repbench.notes.predictions import Fitted
from repbench.sources.layout import SPLITS

LEAST_PATIENTS = 2
GRID, DEFAULT_C, MOST_ITERATIONS = (0.1, 1, 10, 100, 1000, 10_000), 10, 2000


def features_of(examples: Examples) -> Any:
    """The vocabulary and the weights come from the training split."""
    words = examples.tokens.words()
    counted = [
        np.unique(np.concatenate([sentence for document in examples[row] for sentence in document]), return_counts=True)
        for row in range(len(examples))
    ]
    numbers, counts = (np.concatenate(parts) for parts in zip(*counted, strict=True))
    offsets = np.cumsum([0, *(len(own) for own, _ in counted)])
    matrix = sparse.csr_matrix((counts, numbers, offsets), shape=(len(examples), len(words)), dtype=np.float64)
    training = examples.in_split("train")
    common = np.flatnonzero(matrix[training].getnnz(axis=0) >= LEAST_PATIENTS)
    if not len(common):
        return sparse.csr_matrix((len(examples), 1))
    matrix = matrix[:, sorted(common, key=words.__getitem__)].sorted_indices()
    return TfidfTransformer(sublinear_tf=True).fit(matrix[training]).transform(matrix)


def fit_tfidf(examples: Examples) -> Fitted:
    """As with the neural arms, the tuning loss chooses the model."""
    features, (training, tuning, held_out) = features_of(examples), map(examples.in_split, SPLITS)
    learnable = np.flatnonzero(examples.learnable())
    summary = {"parameters": len(learnable) * (features.shape[1] + 1)}
    logits, tuning_logits = (np.full((len(rows), len(examples.outcomes)), np.nan) for rows in (held_out, tuning))
    fitted = Fitted(logits, summary, tuning_logits=tuning_logits)
    for column in learnable:
        name, labels, notes = examples.outcomes[column], examples.labels[:, column], []
        fit_on, judge_on = (rows[np.isfinite(labels[rows])] for rows in (training, tuning))
        if len(np.unique(labels[judge_on])) == 2:
            candidates = _fits(features[fit_on], labels[fit_on], GRID)
            model = min(candidates, key=lambda each: log_loss(labels[judge_on], each.predict_proba(features[judge_on])))
        else:
            (model,) = _fits(features[fit_on], labels[fit_on], [DEFAULT_C])
            notes.append("default penalty: the tuning split lacks a class")
        if model.n_iter_[0] >= MOST_ITERATIONS:
            notes.append(f"the model had not converged after {MOST_ITERATIONS} iterations")
        fitted.logits[:, column] = features[held_out] @ model.coef_[0] + model.intercept_[0]
        fitted.tuning_logits[:, column] = features[tuning] @ model.coef_[0] + model.intercept_[0]
        fitted.penalties[name] = model.C
        if notes:
            fitted.notes[name] = "; ".join(notes)
    return fitted


def _fits(features: Any, labels: Any, grid: Sequence[float]) -> list[LogisticRegression]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return [LogisticRegression(C=c, max_iter=MOST_ITERATIONS, tol=1e-6).fit(features, labels) for c in grid]
