"""Read an existing MEDS dataset."""

import logging
from pathlib import Path

import polars as pl

from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.sources.bounds import value_or_bound, with_bounds
from repbench.sources.conversions import Kind
from repbench.sources.event_rules import WITHOUT_CODE, Code, EventRule
from repbench.sources.layout import SPLITS
from repbench.sources.meds_files import MedsFiles, metadata_table, shard_root
from repbench.sources.tables import typed_rows
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

REQUIRED: dict[str, Kind] = {"subject_id": "key", "time": "time", "code": "text"}
SPLIT_SYNONYMS = {
    "training": "train",
    **dict.fromkeys(("tune", "val", "valid", "validation", "dev"), "tuning"),
    **dict.fromkeys(("test", "heldout", "held-out", "holdout"), "held_out"),
}


def add_meds(
    writer: MedsWriter, folder: Path, columns: Columns, with_splits: bool = True, use_bounds: bool = True
) -> None:
    log.info("Reading %s", folder)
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
    headers = MedsFiles(folder).headers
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
        writer.add_table(source, header.path, REQUIRED, optional, rules)
    if with_splits:
        writer.own_splits = _own_splits(writer, folder, [header.path for header in headers])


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
    if origin := metadata_table(folder, "subject_splits"):
        with typed_rows(writer.db, origin, writer.scratch, {"subject_id": "key", "split": "text"}) as rows:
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
            with typed_rows(writer.db, path, writer.scratch, {"subject_id": "key"}) as rows:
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
