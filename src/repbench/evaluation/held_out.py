"""Read arms' held-out predictions and score them. Every job that does so for one cohort gets the same resamples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from repbench.cohort.admissions import in_cohort
from repbench.config.settings import Statistics
from repbench.errors import RepbenchError
from repbench.evaluation.resampling import Resampler
from repbench.evaluation.scores import OutcomeScores, outcome_scores
from repbench.io.files import StrPath
from repbench.io.frames import read_frame

UNIT_COLUMNS = {"patients": "subject_id", "admissions": "admission_id"}


def read_prediction_folders(folders: Mapping[str, Sequence[StrPath]]) -> dict[str, list[pl.DataFrame]]:
    """Each arm's predictions by seed, from its folders such as results/arms/ARM/seed-42."""
    return {
        arm: [read_frame(Path(folder, "predictions.parquet"), "predictions") for folder in by_seed]
        for arm, by_seed in folders.items()
    }


def held_out_resampler(
    samples: pl.DataFrame, cohort: str, resample: str, statistics: Mapping[str, Any]
) -> tuple[Resampler, str]:
    """The resampler of a cohort's held-out split, and the name of the column that holds its units."""
    unit_column = UNIT_COLUMNS[resample]
    held_out = in_cohort(samples, cohort).filter(split="held_out")
    if held_out[unit_column].has_nulls():
        raise RepbenchError("Some samples of the label files are in no admission. Set protocol.resample: patients.")
    return Resampler(held_out[unit_column].to_numpy(), Statistics(**statistics)), unit_column


def held_out_scores(
    predictions: Mapping[str, Sequence[pl.DataFrame]],
    samples: pl.DataFrame,
    tasks: Mapping[str, str],
    resampling: Mapping[str, Any],
    min_cases: int,
) -> tuple[list[OutcomeScores], Resampler]:
    """The arms' scores on each outcome, and their resampler. `resampling` holds `held_out_resampler`'s arguments."""
    resampler, unit_column = held_out_resampler(samples, **resampling)
    return list(outcome_scores(predictions, tasks, resampler, unit_column, min_cases)), resampler
