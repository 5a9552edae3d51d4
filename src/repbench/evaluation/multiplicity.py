"""Control the false discovery rate over an experiment's many comparisons."""

from collections.abc import Collection

import numpy as np
import polars as pl
from statsmodels.stats.multitest import multipletests

from repbench.io.schemas import IS_BASELINE


def with_adjusted_p(comparisons: pl.DataFrame, separate_outcomes: Collection[str] = ()) -> pl.DataFrame:
    """Add `p_adjusted`, by Benjamini-Hochberg within each experiment and metric.

    Any `separate_outcomes` are a separate family. So are the baselines, whose many large differences would otherwise
    let false ones among the arms through.
    """
    tested = comparisons.with_row_index("row").drop_nulls("p")
    is_separate = pl.col("outcome").is_in(list(separate_outcomes))
    adjusted = np.full(len(comparisons), np.nan)
    for _, family in tested.group_by("experiment", "metric", is_separate, IS_BASELINE):
        adjusted[family["row"].to_numpy()] = multipletests(family["p"].to_numpy(), method="fdr_bh")[1]
    return comparisons.with_columns(p_adjusted=pl.Series(adjusted, nan_to_null=True))
