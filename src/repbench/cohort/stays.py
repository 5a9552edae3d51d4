"""Pair each admission with its discharge."""

import hashlib

import polars as pl

STAY_COLUMNS = ["subject_id", "source_id", "admitted", "admission_code", "discharged", "discharge_code", "ambiguous"]


def pair_stays(admissions: pl.DataFrame, discharges: pl.DataFrame) -> pl.DataFrame:
    """One row per stay. It is `ambiguous` if its rows disagree about when it began or ended."""
    starts = admissions.select("subject_id", "source_id", admitted="time", admission_code="code").unique()
    ends = discharges.select("subject_id", "source_id", discharged="time", discharge_code="code").unique()
    ends = ends.drop_nulls("discharged")
    by_id = bool(starts["source_id"].count())
    paired = (
        _pair_by_id(starts, ends)
        if by_id and ends["source_id"].count()
        else _pair_by_time(starts, ends.drop("source_id"))
    )
    stays = paired.select(STAY_COLUMNS).sort("subject_id", "admitted", "source_id")
    numbered = _unique_ids(stays) if by_id else pl.int_range(1, pl.len() + 1, dtype=pl.Int64)
    return stays.with_columns(admission_id=numbered)


def _unique_ids(stays: pl.DataFrame) -> pl.Series:
    """The source's id. Where two patients share one, each gets a negative number made from both ids."""
    rows = stays.select("subject_id", "source_id", pl.col("source_id").is_duplicated().alias("is_shared")).iter_rows()
    ids = [
        -int(hashlib.sha256(f"{subject}:{source_id}".encode()).hexdigest()[:15], 16)
        if is_shared and source_id is not None
        else source_id
        for subject, source_id, is_shared in rows
    ]
    return pl.Series(ids, dtype=pl.Int64)


def _pair_by_id(starts: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    key = ["subject_id", "source_id"]
    pairs = starts.join(ends, on=key, how="left").sort(*key, "admitted", "admission_code", "discharge_code")
    disagree = (pl.col("admitted").n_unique() > 1) | (pl.col("discharged").n_unique() > 1)
    first_of_stay = pl.struct(key).is_first_distinct() | pl.col("source_id").is_null()
    return pairs.with_columns(ambiguous=disagree.over(key)).filter(first_of_stay)


def _pair_by_time(starts: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    """Pair a patient's rows in order if that pairs them all, or else each admission with the discharge that follows."""
    starts, ends = _numbered(starts, "admitted", "admission_code"), _numbered(ends, "discharged", "discharge_code")
    starts = starts.with_columns(next=pl.col("admitted").shift(-1).over("subject_id"))
    in_order = starts.join(ends, on=["subject_id", "position"], how="left", suffix="_of_ends")
    # An extract cut to a range of dates can open with a discharge, and the counts may still agree.
    is_backwards = (pl.col("discharged") < pl.col("admitted")).any()
    pairs_all = (pl.col("count").eq_missing(pl.col("count_of_ends")).all() & ~is_backwards).over("subject_id")
    paired = in_order.filter(pairs_all)
    following = starts.join(paired, on="subject_id", how="anti", maintain_order="left").join_asof(
        ends,
        left_on="admitted",
        right_on="discharged",
        by="subject_id",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    before_next = (pl.col("discharged") <= pl.col("next")).fill_null(True)
    following = following.with_columns(pl.when(before_next).then(pl.col("discharged", "discharge_code")).name.keep())
    return pl.concat([paired, following], how="diagonal").with_columns(ambiguous=False)


def _numbered(rows: pl.DataFrame, time: str, code: str) -> pl.DataFrame:
    """One row for each patient and time, with its `position` among the patient's `count` of them."""
    rows = rows.sort("subject_id", time, code).unique(["subject_id", time], keep="first", maintain_order=True)
    return rows.with_columns(position=pl.int_range(pl.len()).over("subject_id"), count=pl.len().over("subject_id"))
