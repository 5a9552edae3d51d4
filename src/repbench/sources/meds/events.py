"""Read an existing MEDS dataset."""

import logging
from pathlib import Path

import polars as pl

from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.tables import typed_rows
from repbench.sources.bounds import value_or_bound, with_bounds
from repbench.sources.clock import ZONED, Clock
from repbench.sources.event_rules import WITHOUT_CODE, Code, EventRule
from repbench.sources.layout import SPLITS, is_ours, read_date_codes, read_description
from repbench.sources.meds.files import MedsFiles, shard_root, splits_table
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

REQUIRED: dict[str, Kind] = {"subject_id": "key", "time": "time", "code": "text"}
OUR_COLUMNS = Columns(
    admission_id="hadm_id", onset_time="onset_time", reference_range=("ref_range_lower", "ref_range_upper")
)
SPLIT_SYNONYMS = {
    "training": "train",
    **dict.fromkeys(("tune", "val", "valid", "validation", "dev"), "tuning"),
    **dict.fromkeys(("test", "heldout", "held-out", "holdout"), "held_out"),
}


def add_meds(
    writer: MedsWriter, folder: Path, columns: Columns, with_splits: bool = True, use_bounds: bool = True
) -> None:
    log.info("Reading %s", folder)
    earlier = _take_over(writer, folder) if is_ours(folder) else None
    columns = OUR_COLUMNS if is_ours(folder) else columns
    low, high = columns.reference_range or (None, None)
    renamed: list[tuple[str | None, str, Kind]] = [
        ("numeric_value", "numeric_value", "number"),
        (columns.admission_id, "hadm_id", "key"),
        (columns.onset_time, "onset_time", "time"),
        (low, "ref_range_lower", "number"),
        (high, "ref_range_upper", "number"),
    ]
    optional: dict[str, Kind] = {theirs.lower(): kind for theirs, _, kind in renamed if theirs}
    optional |= {column.lower(): "category" for column in [columns.unit, *columns.as_events] if column}
    kept = {"time": pl.col("time")} | {ours: _column(theirs) for theirs, ours, _ in renamed if theirs}
    placed = {name: value for name, value in kept.items() if name in ("time", "hadm_id")}
    headers = MedsFiles(folder, writer.reading.encoding).headers
    anywhere = {name for header in headers for name in header.columns}
    texts = ["text_value"] if use_bounds and "text_value" in anywhere else []
    optional |= {name: "text" for name in texts if name not in optional}
    event = EventRule(code_with_unit(columns.unit, *texts), kept, left_out=WITHOUT_CODE)
    rules = [with_bounds(event, *texts) if texts else event] + [
        EventRule(
            Code(pl.lit(f"{prefix}//") + _column(column)),
            placed,
            where=_column(column).is_not_null() & pl.col("subject_id").is_not_null(),
            once_as="made from a column",
        )
        for column, prefix in columns.as_events.items()
    ]
    for header in headers:
        absent = [name for name in optional if name in anywhere and name not in header.columns]
        source = f"MEDS shards without {', '.join(absent)}" if absent else "MEDS shards"
        writer.add_table(source, header.path, REQUIRED, optional, rules, may_be_copy=True)
    writer.clock = earlier or writer.clock
    if with_splits:
        writer.own_splits = _own_splits(writer, folder, [header.path for header in headers])


def _take_over(writer: MedsWriter, folder: Path) -> Clock | None:
    """Set the writer to do nothing twice to a dataset that repbench wrote. Returns its clock, if its times are UTC."""
    description, zone = read_description(folder), writer.reading.time_zone
    earlier = Clock.of(description)
    if earlier.time_zone and zone not in (None, earlier.time_zone):
        raise RepbenchError(
            f"{folder} was written with time_zone {earlier.time_zone}, and time_zone is now {zone}. "
            "Set it back, or give the original data."
        )
    if description.get("is_retimed"):
        writer.reading, writer.is_retimed = writer.reading.model_copy(update={"timing": None}), True
        writer.is_date = dict.fromkeys(read_date_codes(folder), True)
    if not earlier.time_zone and not earlier.seen.keys() & ZONED:
        return None
    earlier.time_zone = earlier.time_zone or zone
    writer.clock = Clock(earlier.time_zone, is_utc=True)
    return earlier


def code_with_unit(unit_column: str | None, *bound_columns: str) -> Code:
    """A value's unit becomes its code's last part, so that each unit is binned and converted on its own."""
    code = pl.col("code")
    if not unit_column:
        return Code(code)
    unit = pl.when(value_or_bound(pl.col("numeric_value"), *bound_columns).is_not_null()).then(_column(unit_column))
    parts = code.str.count_matches("//", literal=True) + 1
    is_there = code.str.ends_with("//" + unit) & (parts > 2)
    # A unit is read from the third part on, so a code of one part gets a second.
    joint = pl.when(parts == 1).then(pl.lit("//in//")).otherwise(pl.lit("//"))
    return Code(pl.when(unit.is_null() | is_there).then(code).otherwise(code + joint + unit), (code, unit))


def _column(name: str) -> pl.Expr:
    return pl.col(name.lower())


def split_name(given: str | None) -> str | None:
    name = (given or "").lower().removeprefix("split=")
    return SPLIT_SYNONYMS.get(name, name) or None


def _own_splits(writer: MedsWriter, folder: Path, shards: list[Path]) -> dict[int, str | None] | None:
    """The dataset's splits, from its metadata or else from the names of its shards' folders."""
    pairs: list[tuple[int | None, str | None]] = []
    encoding = writer.reading.encoding
    if origin := splits_table(folder):
        with typed_rows(
            writer.db, origin, writer.scratch, {"subject_id": "key", "split": "text"}, encoding=encoding
        ) as rows:
            pairs = writer.db.execute(rows).fetchall()
    else:
        origin = shard_root(folder)
        names = {
            path: [split_name(part.partition(".")[0]) for part in path.relative_to(origin).parts] for path in shards
        }
        split_of = {path: next((name for name in parts if name in SPLITS), None) for path, parts in names.items()}
        # An ETL that makes no splits files everyone under train.
        if len(set(split_of.values()) - {None}) < 2:
            return None
        for path, name in split_of.items():
            with typed_rows(writer.db, path, writer.scratch, {"subject_id": "key"}, encoding=encoding) as rows:
                pairs += writer.db.execute(f"SELECT DISTINCT subject_id, ? FROM ({rows})", [name]).fetchall()
    distinct = {(subject, split_name(split)) for subject, split in pairs if subject is not None and split}
    splits = dict(distinct)
    if len(splits) < len(distinct):
        raise RepbenchError(f"{origin} puts a patient in more than one split, which would leak. Give each patient one.")
    if missing := [name for name in SPLITS if name not in splits.values()]:
        raise RepbenchError(
            f"{origin} has no patient in the split {', '.join(missing)}. Name the splits {', '.join(SPLITS)}, "
            "or remove them to have patients split at random."
        )
    return splits
