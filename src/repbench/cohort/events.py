"""Turn a MEDS shard into the events of its admissions: integer-coded, timed from admission, and in timeline order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from repbench.cohort.admissions import KEY
from repbench.cohort.descriptions import Descriptions, captured_parts
from repbench.cohort.exclusion_reasons import LEFT_OUT, admission_indices
from repbench.config.patterns import UNKNOWN
from repbench.io.files import StrPath
from repbench.io.frames import read_frame
from repbench.io.storage import write_parquet_parts
from repbench.sources import layout
from repbench.sources.exclusions import RowCounts

# A timeline has seven slots of prefix, then the events, then the discharge.
PREFIX = ("race", "language", "sex", "age", "insurance", "marital_status", "admission_type")
BODY_SLOT = len(PREFIX)
DISCHARGE_SLOT = BODY_SLOT + 1
# The first part of the code in that slot.
DISCHARGE_PREFIX = "DISCHARGE_TYPE"

# `offset` and `onset` are microseconds since admission: when the event was known, and when it began.
EVENT_SCHEMA = pl.Schema(
    {
        "admission_id": pl.Int64,
        "slot": pl.Int8,
        "offset": pl.Int64,
        "code": pl.Int32,
        "value": pl.Float32,
        "onset": pl.Int64,
        "low": pl.Float32,
        "high": pl.Float32,
    }
)
EVENT_COUNTS_SCHEMA = {"reason": pl.String, "events": pl.Int64, "patients": pl.Int64}
# What tokenizing reads, besides the id. Only a whole history has a `start`.
TOKENIZED_COLUMNS = ("slot", "offset", "code", "value", "start")


def microseconds(hours: float) -> int:
    return timedelta(hours=hours) // timedelta(microseconds=1)


@dataclass(frozen=True)
class StoredShards:
    """Shards of events that are read one at a time, whenever they are iterated over.

    Each has these columns after its first, which is the id of an admission or, in whole histories, of a patient.
    """

    paths: Sequence[StrPath]
    columns: Sequence[str] = TOKENIZED_COLUMNS

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return map(self.read, self.paths)

    def read(self, path: StrPath) -> pl.DataFrame:
        first, *others = pq.read_schema(path).names
        return read_frame(path, "events", [first, *(name for name in others if name in self.columns)])


def code_table(descriptions: Descriptions) -> pl.DataFrame:
    """Every code with its role, its family and whether it joins `by_time`. Its number is its row, in sorted order."""
    coding, codes = descriptions.coding, descriptions.codes
    rows: dict[str, tuple[str, str | None]] = {code: coding.role_and_family(code) for code in codes}
    rows |= {code: (role, role) for code, (role, _) in rows.items() if role == "billing"}
    patterns: dict[Any, Sequence[str]] = {
        **coding.attributes,
        "admission_type": coding.admission,
        "discharge_type": coding.discharge,
    }
    for name in (*PREFIX, "discharge_type"):
        parts = pl.DataFrame({name: [UNKNOWN, *captured_parts(codes, patterns.get(name, ())).values()]})
        rows |= dict.fromkeys(parts.select(static_code(name)).to_series(), ("description", None))
    schema = {"code": pl.String, "role": pl.String, "family": pl.String}
    table = pl.DataFrame([(code, *rows[code]) for code in sorted(rows)], schema=schema, orient="row")
    return table.with_columns(by_time=pl.col("code").is_in(list(descriptions.codes_by_time)))


def static_code(name: str) -> pl.Expr:
    """The code that a column of the prefix, or `discharge_type`, gives."""
    return (pl.lit("AGE") if name == "age" else f"{name.upper()}//" + pl.col(name)).alias(name)


def code_number(code: pl.Expr, codes: pl.DataFrame) -> pl.Expr:
    return code.cast(pl.Enum(codes["code"])).to_physical().cast(pl.Int32)


@dataclass(frozen=True)
class EventJoiner:
    """Joins the sorted shards of a MEDS folder to the usable stays, so that no prediction time changes the result."""

    folder: Path
    stays: pl.DataFrame
    codes: pl.DataFrame
    drop_duplicates: bool

    def write(self, shard: int, path: StrPath, data_name: str) -> pl.DataFrame:
        """Write the shard's events a block at a time, and return the counts of its rows kept and left out."""
        counts, schema = RowCounts(), EVENT_SCHEMA.to_frame().to_arrow().schema
        parts = (events.to_arrow() for events in self.blocks(shard, counts))
        write_parquet_parts(parts, schema, path, "events", data_name)
        return count_table(counts)

    def blocks(self, shard: int, counts: RowCounts) -> Iterator[pl.DataFrame]:
        """The shard's events, a few patients at a time. Each of its rows is added to `counts`."""
        names = self.codes["code"]
        patients = layout.scan_shard(self.folder, shard).select(pl.col("subject_id").rle().struct.field("value"))
        in_shard = pl.col("subject_id").is_in(patients.collect().to_series().implode())
        stays = self.stays.filter(in_shard)
        admissions = (
            stays.filter("usable").sort(KEY).with_columns(admission_index=pl.int_range(pl.len(), dtype=pl.Int32))
        )
        # A stay that has not ended still needs its last slot.
        static = static_events(admissions, "admitted", pl.coalesce("discharged", "admitted"), "admission_index")
        static = static.with_columns(code_number(pl.col("code"), self.codes))
        for rows in layout.patient_blocks(self.folder, shard, names):
            in_block = pl.col("subject_id").is_between(rows["subject_id"][0], rows["subject_id"][-1])
            indices = admission_indices(
                rows, stays.filter(in_block), admissions.filter(in_block), self.codes, self.drop_duplicates, counts
            )
            body = rows.drop("subject_id", "source_id")
            body = body.with_columns(admission_index=indices, slot=pl.lit(BODY_SLOT, pl.Int8))
            yield _timed(_in_timeline_order(body, static.filter(in_block).drop("subject_id")), admissions)

    def read(self, shard: int) -> pl.DataFrame:
        """The shard's events as `write` stores them, but in memory."""
        return pl.concat([EVENT_SCHEMA.to_frame(), *self.blocks(shard, RowCounts())])


def count_table(counts: RowCounts) -> pl.DataFrame:
    rows = [(count.reason, count.rows, count.patients) for count in counts.nonzero()]
    return pl.DataFrame(sorted(rows), EVENT_COUNTS_SCHEMA, orient="row")


def _in_timeline_order(body: pl.DataFrame, static: pl.DataFrame) -> pl.DataFrame:
    """Put the body and the static events in order, admission by admission, and drop the rows that are left out."""
    opening, closing = static.filter(pl.col("slot") < BODY_SLOT), static.filter(pl.col("slot") > BODY_SLOT)
    rows = pl.concat([opening, body, closing], how="diagonal", rechunk=True)
    indices = rows["admission_index"].to_numpy()
    # An admission's rows are already in order of slot, time, code and value as given, and a stable sort keeps that.
    return rows[np.argsort(indices, kind="stable")[np.count_nonzero(indices == LEFT_OUT) :]]


def _timed(rows: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    """Give the rows their admission's id and their times since admission. A number that is not finite becomes null."""
    runs = rows["admission_index"].rle().struct.unnest()
    per_run = admissions.select("admission_id", pl.col("admitted").to_physical())[runs["value"]]
    ids, admitted = (pl.Series(column.to_numpy().repeat(runs["len"].to_numpy())) for column in per_run)
    # A sum is the quickest way to see that all is finite, as it nearly always is.
    not_finite = (name for name in ("value", "low", "high") if not math.isfinite(rows[name].sum()))
    onset = pl.when(slot=BODY_SLOT).then(pl.coalesce("onset_time", "time"))
    return rows.with_columns(
        *(pl.when(pl.col(name).is_finite()).then(pl.col(name)) for name in not_finite),
        admission_id=ids,
        offset=pl.col("time").to_physical() - admitted,
        onset=onset.to_physical() - admitted,
    ).select(EVENT_SCHEMA.names())


def static_events(rows: pl.DataFrame, start: str, end: pl.Expr, *kept: str) -> pl.DataFrame:
    """The prefix of each admission or patient as events at its `start`, and the discharge as one at its `end`."""
    parts = [
        rows.lazy().select(
            "subject_id",
            *kept,
            slot=pl.lit(slot, pl.Int8),
            time=end if slot == DISCHARGE_SLOT else start,
            code=static_code(name),
            value=pl.col("age") if name == "age" else pl.lit(None, pl.Float32),
        )
        for slot, name in [*enumerate(PREFIX), (DISCHARGE_SLOT, "discharge_type")]
    ]
    return pl.concat(parts).collect()
