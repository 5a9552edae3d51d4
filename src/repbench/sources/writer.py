"""Gather events from any source into a MEDS dataset of sorted patient shards."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import duckdb
import meds
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from repbench import storage
from repbench.errors import RepbenchError
from repbench.sources.layout import COLUMNS, SPLITS, shard_path
from repbench.sources.splits import hashed_splits
from repbench.sources.tables import file_literal, literal

log = logging.getLogger(__name__)

# A source may say of each row why it is left out, or how it was amended. Both are counted.
STAGED_COLUMNS = {**COLUMNS, "dropped": "VARCHAR", "amended": "VARCHAR"}
NO_ROWS = "SELECT " + ", ".join(f"NULL::{type_} AS {name}" for name, type_ in STAGED_COLUMNS.items()) + " WHERE false"


class MedsWriter:
    def __init__(self, folder: Path, shards: int, threads: int, memory_mb: int) -> None:
        self.folder, self.shards = folder, shards
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True)
        self.counts: dict[tuple[str, str], int] = {}
        self.own_splits: dict[int, str | None] | None = None
        self._parts = 0
        self.db = duckdb.connect(
            config={
                "threads": threads,
                "memory_limit": f"{memory_mb // 2}MB",
                "temp_directory": str(self.scratch / "spill"),
                "preserve_insertion_order": False,
                "autoinstall_known_extensions": False,
            }
        )
        self.db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def add(self, source: str, select: str) -> int:
        """Stage the rows of a SELECT that has any of `STAGED_COLUMNS`, and return how many it had."""
        part = self.scratch / f"part-{self._parts}"
        self._parts += 1
        columns = ", ".join(f"{name}::{type_} AS {name}" for name, type_ in COLUMNS.items())
        self.db.execute(
            f"""COPY (
                SELECT {columns}, amended, hash(subject_id::BIGINT) % {self.shards} AS shard,
                    CASE WHEN subject_id IS NULL THEN 'no subject_id' WHEN code IS NULL THEN 'no code'
                        ELSE dropped END AS dropped
                FROM (({NO_ROWS}) UNION ALL BY NAME ({select}))
            ) TO {literal(part)} (FORMAT parquet, PARTITION_BY shard)"""
        )
        fate = "coalesce('left out: ' || dropped, 'kept: ' || amended, 'kept')"
        fates = self.db.execute(f"SELECT {fate}, count(*) FROM {_scan(list(part.glob('*/*')))} GROUP BY 1").fetchall()
        for what, count in fates:
            self.counts[source, what] = self.counts.get((source, what), 0) + count
        return sum(count for _, count in fates)

    def finish(self, data_name: str, split_seed: int) -> None:
        (self.folder / meds.data_subdirectory).mkdir()
        (self.folder / meds.code_metadata_filepath).parent.mkdir()
        for shard in range(self.shards):
            self._write_shard(shard, data_name)
        events = _scan([shard_path(self.folder, shard) for shard in range(self.shards)])
        codes = self.db.sql(f"SELECT DISTINCT code FROM {events} ORDER BY 1").to_arrow_table()["code"]
        if not len(codes):
            raise RepbenchError(f"The data {data_name} holds no usable event. Check that its tables have rows.")
        schema = meds.CodeMetadataSchema.schema()
        blank = [pa.nulls(len(codes), field.type) for field in schema][1:]
        self._write_metadata(pa.table([codes, *blank], schema=schema), meds.code_metadata_filepath, data_name)
        self._write_splits(events, split_seed, data_name)
        has_ids = self.db.execute(f"SELECT count(hadm_id) > 0 FROM {events}").fetchall()[0][0]
        description = {
            "dataset_name": data_name,
            "etl_name": "repbench",
            "etl_version": version("repbench"),
            "meds_version": version("meds"),
            "raw_source_id_columns": ["hadm_id"],
            "other_extension_columns": ["onset_time", "ref_range_lower", "ref_range_upper"],
            "shards": self.shards,
            "has_admission_ids": has_ids,
            "event_counts": [{"source": s, "fate": f, "events": n} for (s, f), n in sorted(self.counts.items())],
        }
        storage.write_json(description, self.folder / meds.dataset_metadata_filepath, "meds", data_name)
        for (source, fate), count in sorted(self.counts.items()):
            log.info("%s: %s events %s", source, f"{count:,}", fate)

    def _write_shard(self, shard: int, data_name: str) -> None:
        staged = list(self.scratch.glob(f"part-*/shard={shard}/*"))
        query = f"SELECT {', '.join(COLUMNS)} FROM {_scan(staged)} WHERE dropped IS NULL ORDER BY ALL NULLS FIRST"
        batches = self.db.sql(query).to_arrow_reader(500_000)
        schema = storage.stamped(batches.schema.empty_table(), "meds", data_name).schema
        with pq.ParquetWriter(shard_path(self.folder, shard), schema, compression="zstd") as file:
            for batch in batches:
                file.write_batch(batch)
        for path in staged:
            path.unlink()

    def _write_splits(self, events: str, seed: int, data_name: str) -> None:
        found = self.db.execute(f"SELECT DISTINCT subject_id FROM {events} ORDER BY 1").fetchnumpy()
        subjects = np.asarray(found["subject_id"], dtype=np.int64)
        if self.own_splits is None:
            splits = dict(zip(subjects.tolist(), hashed_splits(subjects, seed), strict=True))
        else:
            given = ((subject, self.own_splits.get(subject)) for subject in subjects.tolist())
            splits = {subject: split for subject, split in given if split is not None and split in SPLITS}
        table = pa.table([list(splits), list(splits.values())], schema=meds.SubjectSplitSchema.schema())
        self._write_metadata(table, meds.subject_splits_filepath, data_name)

    def _write_metadata(self, table: pa.Table, relative_path: str, data_name: str) -> None:
        storage.write_parquet(table, self.folder / relative_path, "meds", data_name)


def _scan(files: list[Path]) -> str:
    if not files:
        return f"({NO_ROWS})"
    return f"read_parquet([{', '.join(map(file_literal, files))}], hive_partitioning = false)"


@contextmanager
def writing_meds(
    folder: Path, data_name: str, shards: int, split_seed: int, threads: int = 1, memory_mb: int = 4000
) -> Iterator[MedsWriter]:
    """The folder appears only once it is whole."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    writer = MedsWriter(partial, shards, threads, memory_mb)
    try:
        yield writer
        writer.finish(data_name, split_seed)
        shutil.rmtree(writer.scratch)
        partial.rename(folder)
    finally:
        writer.db.close()
        shutil.rmtree(partial, ignore_errors=True)
