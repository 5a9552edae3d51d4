"""Recognise and read a MEDS dataset."""

import json
import logging
from pathlib import Path

import polars as pl

from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.tables import typed_rows
from repbench.sources.clock import ZONED, Clock
from repbench.sources.event_rules import WITHOUT_CODE, Code, EventRule, value_or_bound
from repbench.sources.kind import SourceKind
from repbench.sources.layout import DESCRIPTION_FILE, SPLITS, is_repbench_dataset, read_date_codes, read_description
from repbench.sources.meds.files import MedsFiles, shard_files, shard_root, splits_table
from repbench.sources.source import SYNTHETIC, Source, folder_name
from repbench.sources.splits import split_name
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

REQUIRED: dict[str, Kind] = {"subject_id": "key", "time": "time", "code": "text"}
REPBENCH_COLUMNS = Columns(
    admission_id="hadm_id", onset_time="onset_time", reference_range=("ref_range_lower", "ref_range_upper")
)


class Meds(SourceKind):
    """A MEDS dataset, in parquet or CSV."""

    description = "MEDS (tables under data/ with the columns subject_id, time and code)"
    reading_settings = (*SourceKind.reading_settings, "bounded_results", "columns")

    def recognises(self, folder: Path) -> bool:
        return shard_root(folder) != folder and bool(shard_files(folder))

    def files(self, folder: Path, encoding: str) -> list[Path]:
        return list(filter(None, [*shard_files(folder), splits_table(folder)]))

    def data_name(self, folder: Path) -> str:
        """The folder's name, unless the data says that it is the simulator's."""
        path = folder / DESCRIPTION_FILE
        try:
            description = json.loads(path.read_bytes()) if path.exists() else None
        except ValueError:
            raise RepbenchError(f"{path} is not valid JSON. Correct it or remove it.") from None
        is_simulated = isinstance(description, dict) and description.get("dataset_name") == SYNTHETIC
        return SYNTHETIC if is_simulated else folder_name(folder)

    def meds_files(self, source: Source) -> MedsFiles:
        assert source.folder
        return MedsFiles(source.folder, source.encoding)

    def add_events(self, writer: MedsWriter, source: Source) -> None:
        log.info("Reading %s", source.folder)
        files, columns, first_clock = self.meds_files(source), writer.reading.columns, None
        if is_repbench_dataset(files.folder):
            columns, first_clock = REPBENCH_COLUMNS, _skip_finished_steps(writer, files.folder)
        has_bounds = writer.reading.bounded_results == "use_bound" and "text_value" in files.columns
        optional, rules = _columns_and_rules(columns, has_bounds)
        for header in files.headers:
            absent = [name for name in optional if name in files.columns and name not in header.columns]
            table = f"MEDS shards without {', '.join(absent)}" if absent else "MEDS shards"
            writer.add_table(table, header.path, REQUIRED, optional, rules, may_be_copy=True)
        writer.clock = first_clock or writer.clock

    def read_splits(self, writer: MedsWriter, source: Source) -> dict[int, str | None] | None:
        """The splits in the dataset's metadata, or else those that its shards' folders are named after."""
        files = self.meds_files(source)
        origin, pairs = splits_table(files.folder), list[tuple[int | None, str | None]]()
        if origin:
            columns: dict[str, Kind] = {"subject_id": "key", "split": "text"}
            with typed_rows(writer.db, origin, writer.scratch, columns, encoding=source.encoding) as rows:
                pairs = writer.db.execute(rows).fetchall()
            return _checked_splits(pairs, origin)
        origin = shard_root(files.folder)
        shard_splits = {header.path: _split_in_path(header.path.relative_to(origin)) for header in files.headers}
        # An ETL that makes no splits files everyone under train.
        if len(set(shard_splits.values()) - {None}) < 2:
            return None
        for path, split in shard_splits.items():
            with typed_rows(writer.db, path, writer.scratch, {"subject_id": "key"}, encoding=source.encoding) as rows:
                pairs += writer.db.execute(f"SELECT DISTINCT subject_id, ? FROM ({rows})", [split]).fetchall()
        return _checked_splits(pairs, origin)


def _columns_and_rules(columns: Columns, has_bounds: bool) -> tuple[dict[str, Kind], list[EventRule]]:
    """The optional columns to read at a site, and the rules that make events of its rows."""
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
    if has_bounds:
        optional.setdefault("text_value", "text")
        event = EventRule(code_with_unit(columns.unit, "text_value"), kept, left_out=WITHOUT_CODE)
        rules = [event.with_bounds("text_value")]
    else:
        rules = [EventRule(code_with_unit(columns.unit), kept, left_out=WITHOUT_CODE)]
    time_and_stay = {name: value for name, value in kept.items() if name in ("time", "hadm_id")}
    for column, prefix in columns.as_events.items():
        code, is_given = Code(pl.lit(f"{prefix}//") + _column(column)), _column(column).is_not_null()
        rules.append(EventRule(code, time_and_stay, is_given & pl.col("subject_id").is_not_null(), is_distinct=True))
    return optional, rules


def _skip_finished_steps(writer: MedsWriter, folder: Path) -> Clock | None:
    """Set the writer to do nothing twice to a dataset that repbench wrote. Returns its clock, if its times are UTC."""
    description, zone = read_description(folder), writer.reading.time_zone
    earlier = Clock.from_description(description)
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
    """The code with its value's unit as the last part, so that each unit is binned and converted on its own."""
    code = pl.col("code")
    if not unit_column:
        return Code(code)
    unit = pl.when(value_or_bound(pl.col("numeric_value"), *bound_columns).is_not_null()).then(_column(unit_column))
    parts = code.str.count_matches("//", literal=True) + 1
    ends_with_unit = code.str.ends_with("//" + unit) & (parts > 2)
    # A unit is read from the third part on, so a code of one part gets a second.
    separator = pl.when(parts == 1).then(pl.lit("//in//")).otherwise(pl.lit("//"))
    return Code(pl.when(unit.is_null() | ends_with_unit).then(code).otherwise(code + separator + unit), (code, unit))


def _column(name: str) -> pl.Expr:
    return pl.col(name.lower())


def _split_in_path(path: Path) -> str | None:
    names = (split_name(part.partition(".")[0]) for part in path.parts)
    return next((name for name in names if name in SPLITS), None)


def _checked_splits(pairs: list[tuple[int | None, str | None]], origin: Path) -> dict[int, str | None]:
    """Each patient's split, once it is known that no patient has two and that no split is empty."""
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
