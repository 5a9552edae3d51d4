"""Turn a MEDS shard into the cohort's events: integer-coded, timed from admission, and in timeline order."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from repbench.cohort.admissions import KEY
from repbench.cohort.fates import kept_rows
from repbench.config.site import Coding
from repbench.sources import layout

# A timeline has seven slots of prefix, then the events, then the discharge.
PREFIX = ("race", "language", "sex", "age", "insurance", "marital_status", "admission_type")
BODY_SLOT = len(PREFIX)
DISCHARGE_SLOT = BODY_SLOT + 1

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


def microseconds(hours: float) -> int:
    return timedelta(hours=hours) // timedelta(microseconds=1)


def code_table(source_codes: Sequence[str], admissions: pl.DataFrame, coding: Coding) -> pl.DataFrame:
    """Every code with its role and family. A code's number is its row, so numbers sort as the codes do."""
    framing = _frame(admissions.with_row_index("place"))["code"].unique()
    rows: dict[str, tuple[str, str | None]] = dict.fromkeys(framing, ("description", None))
    rows = {code: coding.role_and_family(code) for code in source_codes} | rows
    schema = {"code": pl.String, "role": pl.String, "family": pl.String}
    return pl.DataFrame([(code, *rows[code]) for code in sorted(rows)], schema=schema, orient="row")


def shard_events(
    folder: Path, shard: int, stays: pl.DataFrame, admissions: pl.DataFrame, codes: pl.DataFrame, drop_duplicates: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The shard's events by patient and admission, and a count of what became of each of its sorted rows."""
    by_id, parts, counts = layout.read_description(folder)["has_admission_ids"], [], Counter[str]()
    patients = layout.scan_shard(folder, shard).select(pl.col("subject_id").rle().struct.field("value")).collect()
    is_own = pl.col("subject_id").is_in(patients.to_series().implode())
    stays, admissions = stays.filter(is_own), admissions.filter(is_own).sort(KEY).with_row_index("place")
    frame = _frame(admissions).with_columns(pl.col("code").cast(pl.Enum(codes["code"])).to_physical().cast(pl.Int32))
    for rows in layout.patient_blocks(folder, shard, codes["code"]):
        is_here = pl.col("subject_id").is_between(rows["subject_id"][0], rows["subject_id"][-1])
        kept, fates = kept_rows(rows, stays.filter(is_here), admissions.filter(is_here), codes, by_id, drop_duplicates)
        own, slot = frame.filter(is_here).drop("subject_id"), pl.col("slot")
        events = pl.concat([own.filter(slot < BODY_SLOT), _body(kept), own.filter(slot > BODY_SLOT)], how="diagonal")
        # An admission's rows are already in order of slot, time, code and value as given, and a stable sort keeps that.
        order = np.argsort(events["place"].to_numpy(), kind="stable")
        parts.append(events.select(EVENT_SCHEMA.names()).rechunk()[order])
        counts.update(fates)
    fate_table = pl.DataFrame(sorted((+counts).items()), {"fate": pl.String, "events": pl.Int64}, orient="row")
    return pl.concat([EVENT_SCHEMA.to_frame(), *parts]), fate_table


def _body(rows: pl.LazyFrame) -> pl.DataFrame:
    return rows.select(
        "place",
        "admission_id",
        "code",
        *(pl.when(pl.col(name).is_finite()).then(pl.col(name)) for name in ("value", "low", "high")),
        slot=pl.lit(BODY_SLOT, pl.Int8),
        offset=_since_admission(pl.col("time")),
        onset=_since_admission(pl.coalesce("onset_time", "time")),
    ).collect()


def _since_admission(time: pl.Expr) -> pl.Expr:
    return (time - pl.col("admitted")).dt.total_microseconds()


def _frame(admissions: pl.DataFrame) -> pl.DataFrame:
    """The prefix and the discharge of each admission, as events."""
    parts = [
        admissions.select(
            *KEY,
            "place",
            slot=pl.lit(slot, pl.Int8),
            offset=_since_admission(pl.col("discharged" if slot == DISCHARGE_SLOT else "admitted")),
            code=pl.lit("AGE") if name == "age" else f"{name.upper()}//" + pl.col(name),
            value=pl.col("age") if name == "age" else pl.lit(None, pl.Float32),
        )
        for slot, name in [*enumerate(PREFIX), (DISCHARGE_SLOT, "discharge_type")]
    ]
    return pl.concat(parts).filter(pl.col("admission_id").is_not_null())
