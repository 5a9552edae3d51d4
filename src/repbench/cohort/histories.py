"""Turn a MEDS shard into each patient's whole history: all admissions, what lies between them, and billing codes."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path

import polars as pl

from repbench.cohort.descriptions import YEAR, Descriptions
from repbench.cohort.events import BODY_SLOT, EVENT_SCHEMA, code_number, static_events
from repbench.cohort.linking import link_by_id, link_events, with_bounded_ends
from repbench.config import limits
from repbench.config.patterns import UNKNOWN, matching
from repbench.io.files import StrPath
from repbench.io.storage import write_parquet_parts
from repbench.sources import layout
from repbench.sources.exclusions import KEPT, RowCounts

# `offset` is in microseconds since `start`, the time of the patient's first event.
HISTORY_SCHEMA = pl.Schema(
    {
        "subject_id": pl.Int64(),
        **{name: EVENT_SCHEMA[name] for name in ("slot", "offset", "code", "value", "low", "high")},
        "start": pl.Datetime("us"),
    }
)
# A sample at the moment of discharge must not read how its own stay ended.
JUST_AFTER = timedelta(microseconds=1)


class HistoryReason(StrEnum):
    """Why a row is not in a patient's history."""

    DESCRIPTION = "describes the patient"
    NO_SPLIT = "left out: patient in no split"
    NO_FAMILY = "left out: in no family"
    NOT_CODED_YET = "left out: billing code of an admission that has no usable date of discharge"
    NO_TIME = "left out: no time"
    PLACEHOLDER_TIME = "left out: placeholder time, far outside its admission or the patient's other events"
    DUPLICATE = "left out: repeats another row"


@dataclass(frozen=True)
class HistoryBuilder:
    """Turns the sorted shards of a MEDS folder into histories. A billing code is known only after its stay."""

    folder: Path
    stays: pl.DataFrame
    patients: pl.DataFrame
    codes: pl.DataFrame
    descriptions: Descriptions
    coding_delay_days: float

    def write(self, shard: int, path: StrPath, data_name: str, counts: RowCounts) -> None:
        parts = (events.to_arrow() for events in self.blocks(shard, counts))
        write_parquet_parts(parts, HISTORY_SCHEMA.to_frame().to_arrow().schema, path, "events", data_name)

    def read(self, shard: int) -> pl.DataFrame:
        """The shard's histories as `write` stores them, but in memory."""
        return pl.concat([HISTORY_SCHEMA.to_frame(), *self.blocks(shard, RowCounts())])

    def blocks(self, shard: int, counts: RowCounts) -> Iterator[pl.DataFrame]:
        """The histories of a few patients at a time. Each row of the shard is added to `counts`."""
        codes = self._codes()
        for rows in layout.patient_blocks(self.folder, shard, self.codes["code"]):
            stays = self.stays.filter(pl.col("subject_id").is_between(rows["subject_id"][0], rows["subject_id"][-1]))
            is_repeated = pl.all_horizontal(pl.all().eq_missing(pl.all().shift()))
            rows = rows.with_columns(is_repeated=is_repeated).hstack(codes[rows["code"]])
            kept = counts.exclude(self._dated(rows, stays), "events", self._tests())
            counts.add_rows("events", KEPT, kept)
            yield self._in_timeline_order(kept)

    def _codes(self) -> pl.DataFrame:
        """What each code is to a history. Admissions and discharges are events in it."""
        coding, names = self.descriptions.coding, self.descriptions.codes
        is_admission, is_discharge, is_undated = (
            pl.col("code").is_in(matching(names, patterns))
            for patterns in (coding.admission, coding.discharge, coding.undated_discharge)
        )
        return self.codes.select(
            "by_time",
            is_discharge=is_discharge,
            is_undated=is_undated,
            is_billing=pl.col("role") == "billing",
            is_description=(pl.col("role") == "description") & ~is_admission & ~is_discharge,
            lacks_family=(pl.col("role") == "event") & pl.col("family").is_null(),
        )

    def _dated(self, rows: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
        """Add the times of each row's stay, and when the row was `known`."""
        # A billing code waits for the end of any stay that it may be of.
        billing = rows.filter("is_billing").with_columns(by_time=pl.col("by_time") | pl.col("source_id").is_null())
        others = link_by_id(rows.filter(~pl.col("is_billing")), stays)
        ends = pl.when("usable", ~pl.col("undated_discharge")).then("discharged")
        spans = stays.select("admission_id", "admitted", discharged=ends)
        rows = pl.concat([others, link_events(billing, with_bounded_ends(stays))])
        rows = rows.join(spans, on="admission_id", how="left")
        time, delay = pl.col("time"), timedelta(days=self.coding_delay_days)
        known = (
            pl.when("is_billing")
            .then(pl.max_horizontal(time, "discharged") + delay + JUST_AFTER)
            .when("is_discharge")
            .then(pl.when(~pl.col("is_undated")).then(time + JUST_AFTER))
            .otherwise(time)
        )
        return rows.with_columns(known=known)

    def _tests(self) -> dict[HistoryReason, pl.Expr]:
        time, margin = pl.col("time"), timedelta(days=limits.DAYS_OUTSIDE_STAY)
        middle, lifetime = time.quantile(0.5, "lower").over("subject_id"), limits.HISTORY_YEARS * YEAR
        is_far_from_stay = ~time.is_between(pl.col("admitted") - margin, pl.col("discharged") + margin)
        is_of_open_stay = pl.col("admission_id").is_not_null() & pl.col("discharged").is_null()
        return {
            HistoryReason.DESCRIPTION: pl.col("is_description"),
            HistoryReason.NO_SPLIT: ~pl.col("subject_id").is_in(self.patients["subject_id"].implode()),
            HistoryReason.NO_FAMILY: pl.col("lacks_family"),
            HistoryReason.NOT_CODED_YET: pl.col("is_billing") & is_of_open_stay,
            HistoryReason.NO_TIME: pl.col("known").is_null(),
            HistoryReason.PLACEHOLDER_TIME: is_far_from_stay | ~time.is_between(middle - lifetime, middle + lifetime),
            HistoryReason.DUPLICATE: pl.col("is_repeated") & (self.descriptions.coding.duplicates == "drop"),
        }

    def _in_timeline_order(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Each history, after a prefix that describes the patient at its end, as a sample's prefix does."""
        spans = rows.group_by("subject_id").agg(start=pl.min("known"), prediction_time=pl.max("known"))
        outside = {"admitted": pl.lit(None, pl.Datetime("us")), "source_id": pl.lit(None, pl.Int64)}
        types = dict.fromkeys(("admission_type", "discharge_type"), pl.lit(UNKNOWN))
        patients = self.descriptions.of(spans["subject_id"]).at(spans.with_columns(**outside, **types))
        static = static_events(patients, "start", pl.col("prediction_time"))
        numbers = pl.col("value", "low", "high")
        body = rows.select(
            "subject_id",
            "code",
            pl.when(numbers.is_finite()).then(numbers).name.keep(),
            time="known",
            slot=pl.lit(BODY_SLOT, pl.Int8),
        )
        events = pl.concat([static.with_columns(code_number(pl.col("code"), self.codes)), body], how="diagonal")
        events = events.join(spans, on="subject_id").sort("subject_id", "slot", "time", "code", "value", "low", "high")
        offset = (pl.col("time") - pl.col("start")).dt.total_microseconds()
        return events.with_columns(offset=offset).select(HISTORY_SCHEMA.names())
