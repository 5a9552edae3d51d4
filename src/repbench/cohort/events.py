"""Turn a MEDS shard into the cohort's events: integer-coded, timed from admission, and in timeline order."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import polars as pl

from repbench import limits
from repbench.cohort.admissions import KEY
from repbench.cohort.linking import link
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
    rows: dict[str, tuple[str, str | None]] = dict.fromkeys(_frame(admissions)["code"].unique(), ("description", None))
    rows = {code: coding.role_and_family(code) for code in source_codes} | rows
    schema = {"code": pl.String, "role": pl.String, "family": pl.String}
    return pl.DataFrame([(code, *rows[code]) for code in sorted(rows)], schema=schema, orient="row")


def shard_events(
    folder: Path, shard: int, stays: pl.DataFrame, admissions: pl.DataFrame, codes: pl.DataFrame, drop_duplicates: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The shard's events, and a count of what became of each of its rows."""
    numbered = pl.col("code").cast(pl.Enum(codes["code"])).to_physical().cast(pl.Int32)
    rows = layout.scan_shard(folder, shard).with_columns(numbered).collect()
    admissions = admissions.filter(pl.col("subject_id").is_in(rows["subject_id"].unique().implode()))
    rows = link(rows, stays, layout.read_description(folder)["has_admission_ids"])
    rows = rows.join(admissions.select(*KEY, "admitted", "discharged"), on=KEY, how="left")

    def has(condition: pl.Expr) -> pl.Expr:
        return pl.col("code").is_in(codes.select(condition.arg_true().cast(pl.Int32)).to_series().implode())

    not_finite = ~pl.col("value").is_finite()
    margin = timedelta(days=limits.DAYS_OUTSIDE_STAY)
    near_stay = pl.col("time").is_between(pl.col("admitted") - margin, pl.col("discharged") + margin)
    fates = {
        "describes the patient or the stay": has(pl.col("role") == "description"),
        "left out: billing code": has(pl.col("role") == "billing"),
        "left out: no time": pl.col("time").is_null(),
        "left out: in no admission": pl.col("admission_id").is_null(),
        "left out: admission not in the cohort": pl.col("admitted").is_null(),
        "left out: placeholder time, over a year outside its admission": ~near_stay,
        f"{'left out' if drop_duplicates else 'kept'}: repeats another row": ~pl.struct(pl.all()).is_first_distinct(),
        "kept for labels only: in no family": has(pl.col("family").is_null()),
        "kept: without its value, which is not finite": not_finite,
        "kept": pl.lit(True),
    }
    fate_type = pl.Enum(list(fates))
    rows = rows.with_columns(fate=pl.coalesce(pl.when(test).then(pl.lit(f, fate_type)) for f, test in fates.items()))
    counts = rows.group_by(pl.col("fate").cast(pl.String)).agg(events=pl.len().cast(pl.Int64)).sort("fate")

    body = rows.filter(pl.col("fate").is_in([fate for fate in fates if fate.startswith("kept")])).select(
        "admission_id",
        "code",
        *(pl.when(pl.col(name).is_finite()).then(pl.col(name)) for name in ("value", "low", "high")),
        slot=pl.lit(BODY_SLOT, pl.Int8),
        offset=_since_admission(pl.col("time")),
        onset=_since_admission(pl.coalesce("onset_time", "time")),
    )
    events = pl.concat([EVENT_SCHEMA.to_frame(), body, _frame(admissions).with_columns(numbered)], how="diagonal")
    return events.sort(EVENT_SCHEMA.names()), counts


def _since_admission(time: pl.Expr) -> pl.Expr:
    return (time - pl.col("admitted")).dt.total_microseconds()


def _frame(admissions: pl.DataFrame) -> pl.DataFrame:
    """The prefix and the discharge of each admission, as events."""
    parts = [
        admissions.select(
            "admission_id",
            slot=pl.lit(slot, pl.Int8),
            offset=_since_admission(pl.col("discharged" if slot == DISCHARGE_SLOT else "admitted")),
            code=pl.lit("AGE") if name == "age" else f"{name.upper()}//" + pl.col(name),
            value=pl.col("age") if name == "age" else pl.lit(None, pl.Float32),
        )
        for slot, name in [*enumerate(PREFIX), (DISCHARGE_SLOT, "discharge_type")]
    ]
    return pl.concat(parts).filter(pl.col("admission_id").is_not_null())
