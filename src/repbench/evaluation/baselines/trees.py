"""The gradient-boosted trees: LightGBM on sparse features, with their size and number chosen by the tuning loss."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import lightgbm as lgb
import numpy as np
from scipy import sparse, special

from repbench.cohort.sample_events import SampleEvents
from repbench.evaluation.baselines.base import ModelBaseline
from repbench.evaluation.baselines.features import Featurizer
from repbench.evaluation.baselines.screening import ColumnScreen
from repbench.evaluation.prediction import Array, Fit, Fitter, Labelled, headline_score, why_unusable
from repbench.evaluation.ranks import normal_scores

log = logging.getLogger(__name__)

# The search tries these in turn, until the tuning loss stops falling.
LEAVES = (4, 16, 64)
MAX_TREES, DEFAULT_TREES, PATIENCE = 500, 100, 10
LEAF_SAMPLES = 20
# Each tree draws its own columns. With too few, it could find no interaction.
FEATURE_FRACTION, MIN_COLUMNS = 0.15, 30
# A tree's time grows with the columns, however empty they are. So each of two rounds of screening keeps this many.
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


class BoostedTrees(ModelBaseline):
    def fit_transform(self, events: SampleEvents) -> sparse.csr_matrix:
        self.featurizer = Featurizer(self.reference)
        self.columns = self.featurizer.columns(events.training, self.min_patients, self.max_features)
        return self.transform(events)

    def transform(self, events: SampleEvents) -> sparse.csr_matrix:
        return self.featurizer.features(events, self.columns)

    def fitter(self, features: sparse.csr_matrix, training_rows: Array, tasks: Mapping[str, str], seed: int) -> Fitter:
        return Trees(features, training_rows, tasks, seed).fit


class Trees:
    """Fits LightGBM to each outcome. `training` are the rows of `features` that are in the training split."""

    def __init__(self, features: sparse.csr_matrix, training: Array, tasks: Mapping[str, str], seed: int) -> None:
        self.features, self.tasks, self.seed = features, tasks, seed
        self.screen = ColumnScreen.fitted_on(features, training) if features.shape[1] > 2 * SCREENED_COLUMNS else None
        if self.screen:
            log.info("Each outcome gets its best %s of %s columns", 2 * SCREENED_COLUMNS, f"{features.shape[1]:,}")

    def fit(self, outcome: str, train: Labelled, tuning: Labelled) -> Fit:
        is_binary = self.tasks[outcome] == "binary"
        untunable, labels = why_unusable(tuning.labels, is_binary), tuning.labels
        if not is_binary:
            values, normal = normal_scores(train.labels)
            train, tuning = (Labelled(split.rows, np.interp(split.labels, values, normal)) for split in (train, tuning))
        splits = [train] if untunable else [train, tuning]
        columns = self._screened_columns(splits, is_binary)
        models = self._models(columns, splits, is_binary)
        model = next(models) if untunable else _best_by_tuning_loss(models)

        def scores(rows: Array) -> Array:
            raw = self._raw_scores(model, columns, rows)
            return raw if is_binary else np.interp(raw, normal, values)

        if untunable:
            return Fit(scores, None, None, [f"default number of trees: the tuning split has {untunable}"])
        return Fit(scores, None, headline_score(labels, scores(tuning.rows), is_binary), [])

    def _screened_columns(self, splits: Sequence[Labelled], is_binary: bool) -> Array:
        """Screen against the labels, then against the residuals of small trees, as the first may all be redundant."""
        if not self.screen:
            return np.arange(self.features.shape[1])
        rows, labels = splits[0]
        first = self.screen.add_best(np.empty(0, np.intp), rows, labels, SCREENED_COLUMNS)
        raw = self._raw_scores(next(self._models(first, splits, is_binary)), first, rows)
        return self.screen.add_best(first, rows, labels - (special.expit(raw) if is_binary else raw), SCREENED_COLUMNS)

    def _models(self, columns: Array, splits: Sequence[Labelled], is_binary: bool) -> Iterator[lgb.Booster]:
        """A model for each of `LEAVES`, fitted to the first split and stopped early by the second, if any."""
        parameters = PARAMETERS | {
            "objective": "binary" if is_binary else "l2",
            "min_data_in_leaf": min(LEAF_SAMPLES, max(1, len(splits[0].rows) // 10)),
            "feature_fraction": min(1, max(FEATURE_FRACTION, MIN_COLUMNS / len(columns))),
            "seed": self.seed,
        }
        train, *tuning = (lgb.Dataset(self.features[:, columns][rows], labels) for rows, labels in splits)
        parameters["early_stopping_round"] = PATIENCE if tuning else 0
        for leaves in LEAVES:
            yield lgb.train(parameters | {"num_leaves": leaves}, train, MAX_TREES if tuning else DEFAULT_TREES, tuning)

    def _raw_scores(self, model: lgb.Booster, columns: Array, rows: Array) -> Array:
        return np.asarray(model.predict(self.features[:, columns][rows], raw_score=True, num_threads=1))


def _best_by_tuning_loss(models: Iterator[lgb.Booster]) -> lgb.Booster:
    best = next(models)
    for model in models:
        if _tuning_loss(model) >= _tuning_loss(best):
            break
        best = model
    return best


def _tuning_loss(model: lgb.Booster) -> float:
    (loss,) = model.best_score["valid_0"].values()
    return float(loss)
