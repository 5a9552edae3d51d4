"""The peer of the trees: scikit-learn's gradient boosting on a dense matrix of the commonest codes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.arms import Tokenization
from repbench.evaluation.prediction import Array, Fit, Labelled, headline_score, why_unusable
from repbench.tokens.fit import is_tokenized

Matrix = NDArray[np.float32]

COLUMNS, OF_VALUES = 2048, ("last", "lowest", "highest")
MAX_TREES, DEFAULT_TREES, PATIENCE = 500, 100, 10
LEAF_ADMISSIONS, SHARE_OF_FEATURES, RATE = 20, 0.3, 0.1


@dataclass(frozen=True)
class Summariser:
    """It reads the families of `spec`, under their native codes."""

    spec: Tokenization
    observation_hours: float

    def summaries(self, events: pl.DataFrame, codes: pl.DataFrame) -> pl.DataFrame:
        is_read = codes.select(is_tokenized(self.spec)).to_series().gather(events["code"])
        early = events.filter(
            is_read, pl.col("slot") <= BODY_SLOT, pl.col("offset") <= microseconds(self.observation_hours)
        )
        value = pl.col("value")
        found = early.group_by("admission_id", "code").agg(
            count=pl.len(), last=value.drop_nulls().last(), lowest=value.min(), highest=value.max()
        )
        return found.with_columns(code=codes["code"].gather(found["code"]))

    def columns(
        self, shards: Iterable[pl.DataFrame], codes: pl.DataFrame, training: pl.Series, most: int
    ) -> pl.DataFrame:
        """The first column of each code that fits, from the code of most training admissions down."""
        tallies = (
            self.summaries(events.filter(pl.col("admission_id").is_in(training.implode())), codes)
            .group_by("code")
            .agg(admissions=pl.len(), valued=pl.count("last"))
            for events in shards
        )
        ranked = pl.concat(tallies).group_by("code").sum().sort("admissions", "code", descending=[True, False])
        ranked = ranked.with_columns(width=1 + len(OF_VALUES) * (pl.col("valued") > 0).cast(pl.Int64))
        kept = ranked.with_columns(column=pl.col("width").cum_sum() - pl.col("width")).filter(pl.col("column") < most)
        return kept.select("code", "column", "width")

    def features(
        self, shards: Iterable[pl.DataFrame], codes: pl.DataFrame, columns: pl.DataFrame, ids: Sequence[int] | pl.Series
    ) -> Matrix:
        """A code that an admission lacks has a count of 0, and NaN for its values."""
        rows = pl.Series("admission_id", ids).to_frame().with_row_index("row")
        matrix = np.full((len(rows), int(columns["width"].sum())), np.nan, dtype=np.float32)
        matrix[:, columns["column"].to_numpy()] = 0
        for events in shards:
            found = self.summaries(events, codes).join(rows, on="admission_id").join(columns, on="code")
            for step, name in enumerate(("count", *OF_VALUES)):
                own = found.filter(pl.col("width") > step)
                matrix[own["row"].to_numpy(), own["column"].to_numpy() + step] = own[name].to_numpy()
        return matrix


def fit_trees(
    features: Array, tasks: Mapping[str, str], seed: int, outcome: str, train: Labelled, tuning: Labelled
) -> Fit:
    is_binary = tasks[outcome] == "binary"
    leaf, untunable = min(LEAF_ADMISSIONS, max(1, len(train.labels) // 10)), why_unusable(tuning.labels, is_binary)
    # No leaf can rest on a value that fewer admissions have.
    usable = np.flatnonzero(np.isfinite(features)[train.rows].sum(axis=0) >= leaf)
    model = (HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor)(
        learning_rate=RATE,
        max_iter=DEFAULT_TREES if untunable else MAX_TREES,
        min_samples_leaf=leaf,
        max_features=SHARE_OF_FEATURES,
        early_stopping=not untunable,
        n_iter_no_change=PATIENCE,
        random_state=seed,
    )

    def inputs(rows: Array) -> Array:
        """In float64, or scikit-learn would hold a copy beside them."""
        return features[np.ix_(rows, usable)].astype(np.float64)

    judged_on = {} if untunable else {"X_val": inputs(tuning.rows), "y_val": tuning.labels}
    model.fit(inputs(train.rows), train.labels, **judged_on)

    def scores(rows: Array) -> Array:
        return (model.decision_function if is_binary else model.predict)(inputs(rows))

    if untunable:
        return Fit(scores, None, None, [f"default number of trees: the tuning split has {untunable}"])
    return Fit(scores, None, headline_score(tuning.labels, scores(tuning.rows), is_binary), [])
