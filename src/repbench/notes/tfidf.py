"""The baseline that the paper lacks: logistic regression on the TF-IDF of the words that the other arms read."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from repbench.notes.examples import Examples
from repbench.notes.predictions import FitResult
from repbench.notes.ragged import Array
from repbench.notes.search import CANNOT_CHOOSE, C, chosen_value, single_trial, trials_table
from repbench.training.search import extend_search

MIN_PATIENTS = 2
MAX_ITERATIONS = 2000


def tfidf_features(examples: Examples) -> Any:
    """A sparse row for each patient. The vocabulary and the weights come from the training split."""
    words = examples.tokens.words()
    counted = [
        np.unique(np.concatenate([sentence for document in examples[row] for sentence in document]), return_counts=True)
        for row in range(len(examples))
    ]
    numbers, counts = (np.concatenate(parts) for parts in zip(*counted, strict=True))
    offsets = np.cumsum([0, *(len(distinct) for distinct, _ in counted)])
    matrix = sparse.csr_matrix((counts, numbers, offsets), shape=(len(examples), len(words)), dtype=np.float64)
    training = examples.in_split("train")
    common = np.flatnonzero(matrix[training].getnnz(axis=0) >= MIN_PATIENTS)
    if not len(common):
        return sparse.csr_matrix((len(examples), 1))
    matrix = matrix[:, sorted(common, key=words.__getitem__)].sorted_indices()
    return TfidfTransformer(sublinear_tf=True).fit(matrix[training]).transform(matrix)


def fit_tfidf(examples: Examples, grid: Sequence[float], default: float, extensions: int) -> FitResult:
    """Fit a model for each outcome. As with a neural arm's rate, the tuning loss over all of them chooses one C."""
    features, labels, tuning = tfidf_features(examples), examples.labels, examples.in_split("tuning")
    fit = cache(partial(_fit, features, examples))

    def tuning_loss(c: float) -> float:
        logits, known = _logits(fit(c), features[tuning], len(examples.outcomes)), labels[tuning]
        scored = np.isfinite(known) & np.isfinite(logits)
        return float(np.mean(np.logaddexp(0, logits[scored]) - known[scored] * logits[scored]))

    if examples.can_tune():
        losses = extend_search({c: tuning_loss(c) for c in grid}, extensions, tuning_loss)
        trials = trials_table(C, losses, grid, min(sorted(losses), key=tuning_loss))
    else:
        trials = single_trial(C, default, None, CANNOT_CHOOSE)
    models, remarks, penalties = fit(chosen_value(trials)), {}, {}
    for column, model in models.items():
        problems = [] if examples.can_tune() else ["default penalty: the tuning split has no label"]
        if model.n_iter_[0] >= MAX_ITERATIONS:
            problems.append(f"the model had not converged after {MAX_ITERATIONS} iterations")
        penalties[examples.outcomes[column]] = model.C
        if problems:
            remarks[examples.outcomes[column]] = "; ".join(problems)
    logits = _logits(models, features, len(examples.outcomes))
    summary = {"parameters": len(models) * (features.shape[1] + 1)}
    held_out = logits[examples.in_split("held_out")]
    return FitResult(held_out, summary, remarks, penalties, tuning_logits=logits[tuning], trials=trials)


def _fit(features: Any, examples: Examples, c: float) -> dict[int, LogisticRegression]:
    """A model for each outcome that can be learnt, by its column."""
    training, models = examples.in_split("train"), {}
    for column in np.flatnonzero(examples.learnable()).tolist():
        rows = training[np.isfinite(examples.labels[training, column])]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(C=c, max_iter=MAX_ITERATIONS, tol=1e-6)
            models[column] = model.fit(features[rows], examples.labels[rows, column])
    return models


def _logits(models: Mapping[int, LogisticRegression], features: Any, outcomes: int) -> Array:
    logits = np.full((features.shape[0], outcomes), np.nan)
    for column, model in models.items():
        logits[:, column] = features @ model.coef_[0] + model.intercept_[0]
    return logits
