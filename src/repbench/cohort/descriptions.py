"""The few rows that describe a patient or a stay, and what they say of a patient at any time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self, get_args

import polars as pl

from repbench.cohort.linking import codes_joined_by_time
from repbench.config.patterns import UNKNOWN, captured, matching
from repbench.config.site import Attribute, Coding
from repbench.sources import layout

YEAR = timedelta(days=365.25)


@dataclass(frozen=True)
class Descriptions:
    coding: Coding
    codes: list[str]  # All of the dataset's.
    codes_by_time: set[str]  # Those whose rows join an admission by time.
    rows: pl.DataFrame

    @classmethod
    def read(cls, folder: Path, coding: Coding) -> Self:
        """Read them from a MEDS folder that repbench wrote."""
        codes = layout.read_codes(folder)
        by_time = codes_joined_by_time(codes, layout.read_codes_with_ids(folder), coding)
        is_wanted = pl.col("code").is_in(matching(codes, [*coding.descriptions, *coding.icu_admission]))
        scans = (layout.scan_shard(folder, shard) for shard in range(layout.read_description(folder)["shards"]))
        columns = ("subject_id", "source_id", "time", "onset_time", "code")
        rows = pl.concat(scan.filter(is_wanted).select(columns).collect() for scan in scans)
        is_by_time = pl.col("code").is_in(list(by_time))
        rows = rows.with_columns(by_time=is_by_time, source_id=pl.when(~is_by_time).then("source_id"))
        return cls(coding, codes, by_time, rows)

    def of(self, patients: pl.Series) -> Self:
        """Those of a few patients, which are quicker to search."""
        rows = self.rows.filter(pl.col("subject_id").is_in(patients.implode()))
        return replace(self, rows=rows, codes=rows["code"].unique().to_list())

    def matching(self, patterns: Sequence[str]) -> pl.DataFrame:
        return self.rows.filter(pl.col("code").is_in(matching(self.codes, patterns)))

    def captured(self, patterns: Sequence[str], column: str) -> pl.Expr:
        """The part of each code in the column that the patterns capture, such as URGENT."""
        values = captured_parts(self.codes, patterns)
        return pl.col(column).replace_strict(values, default=UNKNOWN, return_dtype=pl.String)

    def at(self, moments: pl.DataFrame) -> pl.DataFrame:
        """Add the age and the attributes that were known at each row's `prediction_time`.

        The age is that at admission. A row outside any admission has a null `admitted` and `source_id`.
        """
        births = self.matching(self.coding.birth).group_by("subject_id").agg(born=pl.col("time").min())
        age = ((pl.coalesce("admitted", "prediction_time") - pl.col("born")) / YEAR).cast(pl.Float32)
        rows = moments.with_row_index("place").join(births, on="subject_id", how="left").sort("prediction_time")
        rows = rows.with_columns(age=pl.when(pl.col("born") <= pl.col("prediction_time")).then(age))
        for name in get_args(Attribute):
            patterns = self.coding.attributes.get(name, ())
            rows = rows.with_columns(_latest_known(rows, self.matching(patterns)).alias(name))
            rows = rows.with_columns(self.captured(patterns, name))
        return rows.sort("place").drop("place", "born")


def captured_parts(codes: Sequence[str], patterns: Sequence[str]) -> dict[str, str]:
    return {code: captured(code, patterns) or UNKNOWN for code in matching(codes, patterns)}


def _latest_known(moments: pl.DataFrame, rows: pl.DataFrame) -> pl.Series:
    """Each moment's latest code: of its admission, or else the patient's latest that has no admission id.

    Outside an admission, the codes of earlier ones count too. `moments` is in order of `prediction_time`.
    """
    times = moments.select("subject_id", "source_id", "prediction_time")

    def latest(candidates: pl.DataFrame, *by: str) -> pl.Series:
        known = candidates.select(*by, pl.col("time").fill_null(datetime.min), "code").sort("time", "code")
        return times.join_asof(known, left_on="prediction_time", right_on="time", by=by, check_sortedness=False)["code"]

    has_id = pl.col("source_id").is_not_null()
    in_admission = latest(rows.filter(has_id), "subject_id", "source_id")
    in_admission = in_admission.fill_null(latest(rows.filter(~has_id), "subject_id"))
    # A row of an admission that has no time may be of a later one.
    outside = latest(rows.remove(has_id, pl.col("time").is_null()), "subject_id")
    return in_admission.zip_with(moments["admitted"].is_not_null(), outside)
