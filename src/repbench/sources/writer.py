"""Gather events from any source into a MEDS dataset of sorted patient shards."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import meds
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from repbench import __version__
from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.files import atomic_write
from repbench.sources.layout import (
    CODES_FILE,
    DATA_FOLDER,
    DESCRIPTION_FILE,
    HAS_IDS,
    IS_DATE,
    ROWS_PER_BLOCK,
    SPLITS,
    SPLITS_FILE,
    shard_path,
)
from repbench.sources.ordering import in_order, sorted_codes
from repbench.sources.reading import AS_GIVEN, SourceReading
from repbench.sources.retiming import Retiming, date_codes
from repbench.sources.splits import hashed_splits
from repbench.sources.staging import Staging

log = logging.getLogger(__name__)

SHARDS_IN_MEMORY = 2


class MedsWriter(Staging):
    def __init__(
        self, folder: Path, data_name: str, shards: int, threads: int, memory_mb: int, reading: SourceReading
    ) -> None:
        super().__init__(folder / "scratch", data_name, shards, threads, memory_mb, reading)
        self.folder = folder
        # Whether dates and delays are settled, so that a second reading leaves them alone.
        self.is_retimed = reading.timing is not None
        self.own_splits: dict[int, str | None] | None = None
        # The codes that count as having admission ids, if not those that have one here.
        self.codes_with_ids: set[str] | None = None
        # Whether each code's midnight is a date. What is put here beforehand outranks what these rows suggest.
        self.is_date: dict[str, bool] = {}

    def finish(self, split_seed: int) -> None:
        codes, subjects, with_ids = self._write_shards()
        if not codes:
            raise RepbenchError(f"The data {self.data_name} holds no usable event. Check that its tables have rows.")
        schema = meds.CodeMetadataSchema.schema()
        blank = [pa.nulls(len(codes), field.type) for field in schema][1:]
        # Through Polars, here and for the splits: Arrow imports pandas to convert a list.
        table = pa.table([pl.Series(codes).to_arrow(), *blank], schema=schema)
        with_ids = with_ids if self.codes_with_ids is None else self.codes_with_ids
        table = table.append_column(HAS_IDS, pl.Series([code in with_ids for code in codes]).to_arrow())
        table = table.append_column(IS_DATE, pl.Series([self.is_date.get(code, False) for code in codes]).to_arrow())
        self._write_metadata(table, CODES_FILE)
        self._write_splits(subjects, split_seed)
        description = {
            "dataset_name": self.data_name,
            "etl_name": "repbench",
            "etl_version": __version__,
            "meds_version": version("meds"),
            "raw_source_id_columns": ["hadm_id"],
            "other_extension_columns": ["onset_time", "ref_range_lower", "ref_range_upper"],
            "shards": self.shards,
            "has_admission_ids": bool(with_ids),
            **self.clock.described(),
            "is_retimed": self.is_retimed,
            "column_counts": [
                {"source": source, "column": column, "rows": rows, "filled": filled}
                | {
                    "rows_patients": self.column_patients.of(source, "subject_id"),
                    "filled_patients": self.column_patients.of(source, column),
                }
                for (source, column), (rows, filled) in self.column_counts.items()
            ],
            "event_counts": [
                {"source": source, "fate": fate, "events": events, "patients": self.fate_patients.of(source, fate)}
                for (source, fate), events in sorted(self.counts.items())
            ],
        }
        storage.write_json(description, self.folder / DESCRIPTION_FILE, "meds", self.data_name)
        for (source, fate), count in sorted(self.counts.items()):
            log.info("%s: %s events %s", source, f"{count:,}", fate)

    def _write_shards(self) -> tuple[list[str], list[int], set[str]]:
        """The codes and the patients, both sorted, and the codes that ever have an admission id."""
        (self.folder / DATA_FOLDER).mkdir()
        codes = pl.Series(list(self.code_numbers), dtype=pl.String)
        timing, retiming = self.reading.timing, None
        if timing and self.reading.midnight == "end_of_day":
            found = date_codes(self.code_numbers, self.timed_codes, timing.roles)
            self.is_date = dict.fromkeys(found, True) | self.is_date
        if timing:
            dates = [code for code, is_date in self.is_date.items() if is_date]
            retiming = Retiming.of(self.reading, self.clock.time_zone, codes.to_list(), dates)

        def write(shard: int) -> tuple[list[int], list[str], Counter[tuple[str, str]]]:
            events, counts = self.events_of(shard)
            if retiming:
                events, moved = retiming.applied(events)
                for fate, own in moved.items():
                    counts["all tables", fate] = len(own)
                    self.fate_patients.add("all tables", fate, own, pl.lit(True))
            own_codes, places = sorted_codes(events["code"], codes)
            events = in_order(events.with_columns(code=places))
            _write_shard(events, own_codes, shard_path(self.folder, shard), self.data_name)
            with_ids = own_codes.gather(events["code"].filter(events["hadm_id"].is_not_null()).unique())
            return events["subject_id"].rle().struct.field("value").to_list(), with_ids.to_list(), counts

        with ThreadPoolExecutor(min(self.threads, SHARDS_IN_MEMORY)) as pool:
            subjects, with_ids, counts = zip(*pool.map(write, range(self.shards)), strict=True)
        self.counts = sum(counts, self.counts)
        return sorted(self.code_numbers), sorted(chain(*subjects)), set(chain(*with_ids))

    def _write_splits(self, subjects: list[int], seed: int) -> None:
        if self.own_splits is None:
            splits = dict(zip(subjects, hashed_splits(np.array(subjects, dtype=np.int64), seed), strict=True))
        else:
            given = ((subject, self.own_splits.get(subject)) for subject in subjects)
            splits = {subject: split for subject, split in given if split is not None and split in SPLITS}
        table = pl.DataFrame({"subject_id": list(splits), "split": list(splits.values())}).to_arrow()
        self._write_metadata(table.cast(meds.SubjectSplitSchema.schema()), SPLITS_FILE)

    def _write_metadata(self, table: pa.Table, relative_path: str) -> None:
        storage.write_parquet(table, self.folder / relative_path, "meds", self.data_name)


def _write_shard(events: pl.DataFrame, codes: pl.Series, path: Path, data_name: str) -> None:
    table = events.to_arrow()
    named = pa.DictionaryArray.from_arrays(table["code"].combine_chunks(), codes.to_arrow().cast(pa.string()))
    table = storage.stamped(table.set_column(events.get_column_index("code"), "code", named), "meds", data_name)
    # Without Arrow's own schema in the file, every reader sees the codes as the plain strings that MEDS asks for.
    options = {"compression": "zstd", "use_dictionary": ["code"], "store_schema": False}
    # Only the patients are in order, so no other column's range would let a reader skip anything.
    with pq.ParquetWriter(path, table.schema, write_statistics=["subject_id"], **options) as file:
        file.write_table(table, ROWS_PER_BLOCK)
        file.add_key_value_metadata(table.schema.metadata)


@contextmanager
def writing_meds(
    folder: Path,
    data_name: str,
    shards: int,
    split_seed: int,
    threads: int = 1,
    memory_mb: int = 4000,
    reading: SourceReading = AS_GIVEN,
) -> Iterator[MedsWriter]:
    """The folder appears only once it is whole."""
    with atomic_write(folder) as partial:
        writer = MedsWriter(partial, data_name, shards, threads, memory_mb, reading)
        with writer.db:
            yield writer
            writer.finish(split_seed)
        shutil.rmtree(writer.scratch)
