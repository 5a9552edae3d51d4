"""Write binary predictions in the schema that meds-evaluation reads."""

import logging
from pathlib import Path

import polars as pl

from repbench.io.files import atomic_write
from repbench.io.frames import write_frame
from repbench.io.schemas import THRESHOLD
from repbench.sources.clock import Clock

log = logging.getLogger(__name__)


def write_meds_predictions(
    predictions: pl.DataFrame,
    weights: pl.DataFrame,
    clock: Clock,
    folder: Path,
    data_name: str,
) -> None:
    """Write one Parquet file for each binary outcome."""
    binary = weights.filter(task="binary")["outcome"]
    timed = predictions.with_columns(clock.as_given(predictions["prediction_time"]))
    with atomic_write(folder) as partial:
        partial.mkdir()
        for outcome in binary:
            rows = timed.filter(outcome=outcome).select(
                "subject_id",
                "prediction_time",
                boolean_value=pl.col("label") == 1,
                predicted_boolean_value=pl.col("prediction") >= THRESHOLD,
                predicted_boolean_probability=pl.col("prediction").cast(pl.Float32),
            )
            write_frame(rows, partial / f"{outcome}.parquet", "predictions", data_name)
    log.info(
        "Wrote %s binary outcomes. meds-evaluation can't read the %s others", len(binary), len(weights) - len(binary)
    )
