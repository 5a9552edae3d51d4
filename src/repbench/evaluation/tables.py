"""The columns of the result tables of the evaluation and the studies. Importing them loads neither Numba nor SciPy."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from repbench.io.schemas import MAIN_METRIC_BY_TASK

Schema = dict[str, type[pl.DataType]]
Row = dict[str, Any]


def columns(dtype: type[pl.DataType], names: str) -> Schema:
    """Columns of one type. Join several such groups with `|` to make a schema.

    >>> columns(pl.String, "arm outcome") | columns(pl.Float64, "value")
    {'arm': String, 'outcome': String, 'value': Float64}
    """
    return dict.fromkeys(names.split(), dtype)


VERDICTS = (
    columns(pl.String, "experiment arm reference outcome metric verdict")
    | columns(pl.Int64, "seeds outcomes")
    | columns(pl.Float64, "value reference_value delta ci_low ci_high patients_low patients_high")
    | columns(pl.Float64, "p p_adjusted p_equivalent margin")
    | {"note": pl.String, "comparisons": pl.Int64}
)
FAMILY_VERDICTS = {"family" if name == "outcome" else name: dtype for name, dtype in VERDICTS.items()}
NOTE_VERDICTS = VERDICTS | {"task": pl.String}
RECOMMENDED = (
    columns(pl.String, "experiment arm reference verdict")
    | columns(pl.Int64, "tuning_outcomes outcomes")
    | columns(pl.Float64, "tuning_score value ci_low ci_high delta")
    | columns(pl.String, "note candidate")
)
RANKING = (
    columns(pl.String, "arm")
    | columns(pl.Int64, "outcomes")
    | columns(pl.Float64, "value ci_low ci_high")
    | columns(pl.String, "candidate recommended verdict")
    | columns(pl.Float64, "delta delta_low delta_high")
)
PROBING = (
    columns(pl.String, "arm pooling metric")
    | columns(pl.Int64, "shots outcomes")
    | columns(pl.Float64, "value ci_low ci_high delta delta_low delta_high")
    | columns(pl.String, "note")
)
TRANSFER = (
    columns(pl.String, "arm code_map probes outcome metric")
    | columns(pl.Int64, "outcomes")
    | columns(pl.Float64, "value ci_low ci_high first_site change change_low change_high")
    | columns(pl.String, "note")
)
TRANSFER_COVERAGE = (
    columns(pl.String, "arm code_map")
    | columns(pl.Int64, "codes codes_known events events_known events_converted events_other_unit")
    | columns(pl.Int64, "patients patients_known patients_converted patients_other_unit patients_unknown")
)
DIFFERENCES = (
    columns(pl.String, "arm outcome metric")
    | columns(pl.Int64, "seed cases")
    | columns(pl.Float64, "value ci_low ci_high delta delta_low delta_high p_adjusted")
    | columns(pl.String, "note")
    | columns(pl.Int64, "case_patients")
    | columns(pl.String, "verdict")
)
SCREEN_SCORES = (
    columns(pl.String, "outcome metric")
    | columns(pl.Float64, "value tuning_score")
    | {"case_patients": pl.Int64, "note": pl.String}
)
IS_HEADLINE = pl.col("metric").is_in(list(MAIN_METRIC_BY_TASK.values()))


def build_table(schema: Mapping[str, type[pl.DataType]], rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    """A table of these rows. A cell is empty where its row lacks the column or holds NaN."""
    return pl.DataFrame([dict(row) for row in rows], schema=dict(schema)).fill_nan(None)


def differences_table(metrics: pl.DataFrame, comparisons: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Join one experiment's scores to its tests, whose p-values are adjusted. An arm's seeds share its verdict."""
    keys = ["arm", "seed", "outcome", "metric"]
    tests = comparisons.select(*keys, "delta", "p_adjusted", delta_low="ci_low", delta_high="ci_high")
    joined = metrics.filter(IS_HEADLINE).join(tests, on=keys, how="left", maintain_order="left")
    judged = verdicts.select("arm", "outcome", "verdict")
    joined = joined.join(judged, on=["arm", "outcome"], how="left", maintain_order="left")
    return joined.select(list(DIFFERENCES))
