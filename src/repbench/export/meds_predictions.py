"""Binary predictions in the schema that meds-evaluation reads."""

import logging
from datetime import timedelta
from pathlib import Path

import polars as pl

from repbench.evaluation.schemas import THRESHOLD
from repbench.files import whole
from repbench.frames import write_frame

log = logging.getLogger(__name__)


def write_meds_predictions(
    predictions: pl.DataFrame,
    weights: pl.DataFrame,
    admissions: pl.DataFrame,
    hours: float,
    folder: Path,
    data_name: str,
) -> None:
    binary = weights.filter(task="binary")["outcome"]
    timed = predictions.join(admissions.select("admission_id", "admitted"), on="admission_id", maintain_order="left")
    with whole(folder) as partial:
        partial.mkdir()
        for outcome in binary:
            rows = timed.filter(outcome=outcome).select(
                "subject_id",
                prediction_time=pl.col("admitted") + timedelta(hours=hours),
                boolean_value=pl.col("label") == 1,
                predicted_boolean_value=pl.col("prediction") >= THRESHOLD,
                predicted_boolean_probability=pl.col("prediction").cast(pl.Float32),
            )
            write_frame(rows, partial / f"{outcome}.parquet", "predictions", data_name)
    log.info(
        "Wrote %s binary outcomes. meds-evaluation can't read the %s others", len(binary), len(weights) - len(binary)
    )
