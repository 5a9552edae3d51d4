"""Decide which admission's timeline each row of a sorted MEDS shard joins, or why it is left out."""

from datetime import timedelta
from enum import StrEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.cohort.admissions import KEY
from repbench.cohort.linking import link_by_id, link_events
from repbench.config import limits
from repbench.sources.exclusions import KEPT, RowCounts, is_kept

MOMENT = ("subject_id", "source_id", "time")
LEFT_OUT = -1


class EventReason(StrEnum):
    """Why a row is not among an admission's events, or is there with a reservation."""

    DESCRIPTION = "describes the patient or the stay"
    BILLING = "left out: billing code"
    NO_TIME = "left out: no time"
    NO_ADMISSION = "left out: in no admission"
    NOT_IN_COHORT = "left out: admission without usable times, or in no split"
    PLACEHOLDER_TIME = "left out: placeholder time, over a year outside its admission"
    DUPLICATE_DROPPED = "left out: repeats another row"
    DUPLICATE_KEPT = "kept: repeats another row"
    NOT_PRETRAINED = "kept for samples only: admission not in the pretraining cohort"
    NO_FAMILY = "kept for labels only: in no family"
    NOT_FINITE = "kept: without its value, which is not finite"


def admission_indices(
    rows: pl.DataFrame,
    stays: pl.DataFrame,
    admissions: pl.DataFrame,
    codes: pl.DataFrame,
    drop_duplicates: bool,
    counts: RowCounts,
) -> NDArray[np.int32]:
    """For each row, the `admission_index` of its admission, or `LEFT_OUT`. Every row is added to `counts`."""
    # Most rows share their patient, stay and time with the row before, so only these moments are joined to admissions.
    keys, by_time = rows.select(MOMENT), codes.select(pl.col("by_time") & (pl.col("role") == "event")).to_series()
    if by_time.any():
        keys = keys.with_columns(rows["onset_time"], by_time=by_time.gather(rows["code"]))
    starts = _run_starts(keys)
    lengths = np.diff(starts, append=len(rows))
    moments = link_events(keys[starts], stays) if by_time.any() else link_by_id(keys[starts], stays)
    spans = admissions.select(*KEY, "admission_index", "admitted", "discharged", "pretrained")
    moments = moments.join(spans, on=KEY, how="left", maintain_order="left")

    margin = timedelta(days=limits.DAYS_OUTSIDE_STAY)
    is_near_stay = pl.col("time").is_between(pl.col("admitted") - margin, pl.col("discharged") + margin)
    duplicate = EventReason.DUPLICATE_DROPPED if drop_duplicates else EventReason.DUPLICATE_KEPT
    # As in `RowCounts.exclude`, the first test that a row meets counts. Each runs on the smallest table that can tell.
    tests = {
        EventReason.DESCRIPTION: (codes, pl.col("role") == "description"),
        EventReason.BILLING: (codes, pl.col("role") == "billing"),
        EventReason.NO_TIME: (moments, pl.col("time").is_null()),
        EventReason.NO_ADMISSION: (moments, pl.col("admission_id").is_null()),
        EventReason.NOT_IN_COHORT: (moments, pl.col("admitted").is_null()),
        EventReason.PLACEHOLDER_TIME: (moments, ~is_near_stay),
        duplicate: (rows, pl.lit(pl.Series(_is_duplicate(rows, starts)))),
        EventReason.NOT_PRETRAINED: (moments, ~pl.col("pretrained")),
        EventReason.NO_FAMILY: (codes, pl.col("family").is_null()),
        EventReason.NOT_FINITE: (rows, ~pl.col("value").is_finite()),
    }

    def first_test_met(table: pl.DataFrame) -> NDArray[np.int8]:
        numbered = enumerate(tests.values())
        met = [pl.when(test).then(pl.lit(number, pl.Int8)) for number, (on, test) in numbered if on is table]
        return table.select(pl.coalesce(*met, pl.lit(len(tests), pl.Int8))).to_series().to_numpy()

    first_met = np.minimum(first_test_met(codes).take(rows["code"].to_numpy()), first_test_met(moments).repeat(lengths))
    np.minimum(first_met, first_test_met(rows), out=first_met)
    indices = moments["admission_index"].fill_null(LEFT_OUT).to_numpy().repeat(lengths)
    patient_starts = _run_starts(rows.select("subject_id"))
    patients = rows["subject_id"].to_numpy()[patient_starts]
    for number, reason in enumerate([*tests, KEPT]):
        is_met = first_met == number
        if count := int(np.count_nonzero(is_met)):
            counts.add("events", reason, count, patients[np.logical_or.reduceat(is_met, patient_starts)].tolist())
            if not is_kept(reason):
                indices[is_met] = LEFT_OUT
    return indices


def _run_starts(rows: pl.DataFrame) -> NDArray[np.intp]:
    """Where each run of equal rows starts. Every row has a subject, so the first starts one."""
    is_new = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    return rows.select(is_new.arg_true()).to_series().to_numpy().astype(np.intp)


def _is_duplicate(rows: pl.DataFrame, moment_starts: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether each row equals the one before. Only those with its moment and its code are compared in full."""
    code = rows["code"].to_numpy()
    is_duplicate = np.append(False, code[1:] == code[:-1])
    is_duplicate[moment_starts] = False
    candidates, rest = np.flatnonzero(is_duplicate), rows.drop(*MOMENT, "code")
    pairs = zip(rest[candidates], rest[candidates - 1], strict=True)
    is_duplicate[candidates] = np.all([column.eq_missing(above) for column, above in pairs], axis=0)
    return is_duplicate
