"""LightGBM on sparse features, with the size and the number of its trees chosen by the tuning loss."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import lightgbm as lgb
import numpy as np
from scipy import sparse, special

from repbench.evaluation.baselines.screening import Screen
from repbench.evaluation.prediction import Array, Fit, Sample, flaw_of, headline_score

log = logging.getLogger(__name__)

# The search goes up these until the tuning loss stops falling.
LEAVES = (4, 16, 64)
MOST_TREES, DEFAULT_TREES, PATIENCE = 500, 100, 10
LEAF_ADMISSIONS = 20
# Each tree draws its own columns. With too few, it could find no interaction.
SHARE_OF_COLUMNS, LEAST_COLUMNS = 0.15, 30
# A tree's time grows with the columns, however empty they are. So an outcome gets this many, twice over.
SCREENED_COLUMNS = 250
PARAMETERS = {
    "learning_rate": 0.2,
    "max_bin": 31,
    "bin_construct_sample_cnt": 100_000,
    "zero_as_missing": True,
    # Threads would change the order of sums, and LightGBM would choose its layout by timing both.
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


class Trees:
    """`training` are the rows of `features` that are in the training split."""

    def __init__(self, features: sparse.csr_matrix, training: Array, tasks: Mapping[str, str], seed: int) -> None:
        self.features, self.tasks, self.seed = features, tasks, seed
        self.screen = Screen.fitted_on(features, training) if features.shape[1] > 2 * SCREENED_COLUMNS else None
        if self.screen:
            log.info("Each outcome gets its best %s of %s columns", 2 * SCREENED_COLUMNS, f"{features.shape[1]:,}")

    def fit(self, outcome: str, train: Sample, tuning: Sample) -> Fit:
        is_binary = self.tasks[outcome] == "binary"
        flaw, labels = flaw_of(tuning.labels, is_binary), tuning.labels
        if not is_binary:
            values, normal = _normal_scores(train.labels)
            train, tuning = (Sample(own.rows, np.interp(own.labels, values, normal)) for own in (train, tuning))
        samples = [train] if flaw else [train, tuning]
        columns = self._columns(samples, is_binary)
        models = self._models(columns, samples, is_binary)
        model = next(models) if flaw else _until_no_better(models)

        def scores(rows: Array) -> Array:
            raw = self._raw_scores(model, columns, rows)
            return raw if is_binary else np.interp(raw, normal, values)

        if flaw:
            return Fit(scores, None, None, [f"default number of trees: the tuning split has {flaw}"])
        return Fit(scores, None, headline_score(labels, scores(tuning.rows), is_binary), [])

    def _columns(self, samples: Sequence[Sample], is_binary: bool) -> Array:
        """The best for the labels may all say one thing. So the rest are the best for what small trees on them miss."""
        if not self.screen:
            return np.arange(self.features.shape[1])
        rows, labels = samples[0]
        first = self.screen.widened(np.empty(0, np.intp), rows, labels, SCREENED_COLUMNS)
        raw = self._raw_scores(next(self._models(first, samples, is_binary)), first, rows)
        return self.screen.widened(first, rows, labels - (special.expit(raw) if is_binary else raw), SCREENED_COLUMNS)

    def _models(self, columns: Array, samples: Sequence[Sample], is_binary: bool) -> Iterator[lgb.Booster]:
        """One for each of `LEAVES`, fitted to the first sample and stopped by the second, if there is one."""
        parameters = PARAMETERS | {
            "objective": "binary" if is_binary else "l2",
            "min_data_in_leaf": min(LEAF_ADMISSIONS, max(1, len(samples[0].rows) // 10)),
            "feature_fraction": min(1, max(SHARE_OF_COLUMNS, LEAST_COLUMNS / len(columns))),
            "seed": self.seed,
        }
        train, *tuning = (lgb.Dataset(self.features[:, columns][rows], labels) for rows, labels in samples)
        parameters["early_stopping_round"] = PATIENCE if tuning else 0
        for leaves in LEAVES:
            yield lgb.train(parameters | {"num_leaves": leaves}, train, MOST_TREES if tuning else DEFAULT_TREES, tuning)

    def _raw_scores(self, model: lgb.Booster, columns: Array, rows: Array) -> Array:
        return np.asarray(model.predict(self.features[:, columns][rows], raw_score=True, num_threads=1))


def _until_no_better(models: Iterator[lgb.Booster]) -> lgb.Booster:
    best = next(models)
    for model in models:
        if _tuning_loss(model) >= _tuning_loss(best):
            break
        best = model
    return best


def _tuning_loss(model: lgb.Booster) -> float:
    (loss,) = model.best_score["valid_0"].values()
    return float(loss)


def _normal_scores(labels: Array) -> tuple[Array, Array]:
    """The distinct labels, and the normal quantiles of their ranks. On raw labels, the trees would chase outliers."""
    values, counts = np.unique(labels, return_counts=True)
    return values, special.ndtri((counts.cumsum() - counts / 2) / len(labels))
