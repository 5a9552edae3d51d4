"""Recognise and read a MEDS dataset."""

import logging
from functools import partial
from pathlib import Path

import polars as pl

from repbench.config.patterns import RESULT_MARK
from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.tables import query_blocks, typed_rows
from repbench.sources import layout
from repbench.sources.clock import ZONED, Clock
from repbench.sources.code_descriptions import read_descriptions
from repbench.sources.kind import SourceKind
from repbench.sources.meds.files import REQUIRED, MedsFiles, metadata_table, shard_files, shard_root, splits_table
from repbench.sources.meds.rules import columns_and_rules, with_destinations
from repbench.sources.reading import TEXT_SETTINGS
from repbench.sources.source import SYNTHETIC, Source, folder_name
from repbench.sources.splits import split_name
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

REPBENCH_COLUMNS = Columns(
    admission_id="hadm_id", onset_time="onset_time", reference_range=("ref_range_lower", "ref_range_upper")
)


class Meds(SourceKind):
    """A MEDS dataset, in parquet or CSV."""

    description = "MEDS (tables under data/ with the columns subject_id, time and code)"
    reading_settings = (*SourceKind.reading_settings, *TEXT_SETTINGS, "columns")

    def recognises(self, folder: Path) -> bool:
        return shard_root(folder) != folder and bool(shard_files(folder))

    def files(self, folder: Path, encoding: str) -> list[Path]:
        return list(filter(None, [*shard_files(folder), splits_table(folder), metadata_table(folder, "codes")]))

    def data_name(self, folder: Path) -> str:
        """The folder's name, unless the data says that it is the simulator's."""
        is_simulated = layout.read_any_description(folder).get("dataset_name") == SYNTHETIC
        return SYNTHETIC if is_simulated else folder_name(folder)

    def meds_files(self, source: Source) -> MedsFiles:
        assert source.folder
        return MedsFiles(source.folder, source.encoding)

    def add_events(self, writer: MedsWriter, source: Source) -> None:
        log.info("Reading %s", source.folder)
        files, columns, first_clock = self.meds_files(source), writer.reading.columns, None
        if layout.is_repbench_dataset(files.folder):
            columns, first_clock = REPBENCH_COLUMNS, _skip_finished_steps(writer, files.folder)
        optional, rules = columns_and_rules(columns, writer.reading, has_text="text_value" in files.columns)
        prepare = partial(with_destinations, columns, _stays_of_several_rows(writer, files, columns))
        for header in files.headers:
            absent = [name for name in optional if name in files.columns and name not in header.columns]
            table = f"MEDS shards without {', '.join(absent)}" if absent else "MEDS shards"
            writer.add_table(table, header.path, REQUIRED, optional, rules, may_be_copy=True, prepare=prepare)
        writer.clock = first_clock or writer.clock

    def read_descriptions(self, source: Source, scratch: Path) -> dict[str, str]:
        assert source.folder
        return read_descriptions(metadata_table(source.folder, "codes"), scratch, source.encoding)

    def read_splits(self, writer: MedsWriter, source: Source) -> dict[int, str | None] | None:
        """The splits in the dataset's metadata, or else those that its shards' folders are named after."""
        files = self.meds_files(source)
        if origin := splits_table(files.folder):
            columns: dict[str, Kind] = {"subject_id": "key", "split": "text"}
            with typed_rows(writer.db, origin, writer.scratch, columns, encoding=source.encoding) as rows:
                return _checked_splits(writer.db.execute(rows).fetchall(), origin)
        origin = shard_root(files.folder)
        shard_splits = {header.path: _split_in_path(header.path.relative_to(origin)) for header in files.headers}
        # An ETL that makes no splits files everyone under train.
        if len(set(shard_splits.values()) - {None}) < 2:
            return None
        pairs = []
        for path, split in shard_splits.items():
            with typed_rows(writer.db, path, writer.scratch, {"subject_id": "key"}, encoding=source.encoding) as rows:
                pairs += writer.db.execute(f"SELECT DISTINCT subject_id, ? FROM ({rows})", [split]).fetchall()
        return _checked_splits(pairs, origin)


def _stays_of_several_rows(writer: MedsWriter, files: MedsFiles, columns: Columns) -> pl.Series:
    """The ids that have more than one row in the site's `stay_table`."""
    if not (columns.stay_table and columns.table and columns.admission_id):
        return pl.Series(dtype=pl.Int64)
    table, stay = columns.table.lower(), columns.admission_id.lower()
    wanted: dict[str, Kind] = {table: "category", stay: "key"}
    found = []
    for header in files.headers:
        with typed_rows(writer.db, header.path, writer.scratch, REQUIRED, wanted, encoding=header.encoding) as rows:
            is_stay = pl.col(table).str.to_lowercase() == columns.stay_table.lower()
            found += [block.filter(is_stay).select(stay, "time", "code") for block in query_blocks(writer.db, rows)]
    ids = pl.concat(found).unique()[stay] if found else pl.Series(dtype=pl.Int64)
    return ids.filter(ids.is_duplicated()).unique().drop_nulls()


def _skip_finished_steps(writer: MedsWriter, folder: Path) -> Clock | None:
    """Set the writer to do nothing twice to a dataset that repbench wrote. Returns its clock, if its times are UTC."""
    description, zone = layout.read_description(folder), writer.reading.time_zone
    earlier = Clock.from_description(description)
    if earlier.time_zone and zone not in (None, earlier.time_zone):
        raise RepbenchError(
            f"{folder} was written with time_zone {earlier.time_zone}, and time_zone is now {zone}. "
            "Set it back, or give the original data."
        )
    if writer.reading.text_results == "drop" and any(RESULT_MARK in code for code in layout.read_codes(folder)):
        raise RepbenchError(f"{folder} has text results in its codes. Give the original data to drop them.")
    if description.get("is_retimed"):
        writer.reading, writer.is_retimed = writer.reading.model_copy(update={"timing": None}), True
        writer.is_date = dict.fromkeys(layout.read_date_codes(folder), True)
    if not earlier.time_zone and not earlier.seen.keys() & ZONED:
        return None
    earlier.time_zone = earlier.time_zone or zone
    writer.clock = Clock(earlier.time_zone, is_utc=True)
    return earlier


def _split_in_path(path: Path) -> str | None:
    names = (split_name(part.partition(".")[0]) for part in path.parts)
    return next((name for name in names if name in layout.SPLITS), None)


def _checked_splits(pairs: list[tuple[int | None, str | None]], origin: Path) -> dict[int, str | None]:
    """Each patient's split, once it is known that no patient has two and that no split is empty."""
    distinct = {(subject, split_name(split)) for subject, split in pairs if subject is not None and split}
    splits = dict(distinct)
    if len(splits) < len(distinct):
        raise RepbenchError(f"{origin} puts a patient in more than one split, which would leak. Give each patient one.")
    if missing := [name for name in layout.SPLITS if name not in splits.values()]:
        raise RepbenchError(
            f"{origin} has no patient in the split {', '.join(missing)}. Name the splits {', '.join(layout.SPLITS)}, "
            "or remove them to have patients split at random."
        )
    return splits
