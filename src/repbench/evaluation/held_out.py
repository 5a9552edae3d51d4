"""The resampler of one cohort's held-out split. Every job that builds it gets the same resamples."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from repbench.cohort.admissions import in_cohort
from repbench.config.settings import Statistics
from repbench.evaluation.resampling import Resampler

UNIT_COLUMNS = {"patients": "subject_id", "admissions": "admission_id"}


def held_out_resampler(
    admissions: pl.DataFrame, cohort: str, resample: str, statistics: Mapping[str, Any]
) -> tuple[Resampler, str]:
    """The resampler, and the column that holds its units."""
    unit = UNIT_COLUMNS[resample]
    held_out = in_cohort(admissions, cohort).filter(split="held_out")
    return Resampler(held_out[unit].to_numpy(), Statistics(**statistics)), unit
