"""Gather events from any source into a MEDS dataset of sorted patient shards."""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import meds
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from repbench import __version__, limits, storage
from repbench.errors import RepbenchError
from repbench.files import whole
from repbench.sources.conversions import WITH_ZONE, Kind
from repbench.sources.layout import COLUMNS, SPLITS, shard_path
from repbench.sources.meds_files import too_many_codes
from repbench.sources.splits import hashed_splits
from repbench.sources.tables import connect, file_literal, literal, typed_rows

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
        self.column_counts: dict[tuple[str, str], tuple[int, int]] = {}
        self.db = connect(
            threads=threads,
            memory_limit=f"{memory_mb // 2}MB",
            temp_directory=str(self.scratch / "spill"),
            preserve_insertion_order=False,
            # One scratch file is rewritten for each table.
            enable_external_file_cache=False,
        )

    def add_table(
        self,
        source: str,
        path: Path,
        required: Mapping[str, Kind],
        optional: Mapping[str, Kind],
        queries: Sequence[str],
        keep_as: str | None = None,
    ) -> int:
        """Stage the events that these queries make of a file's rows, which they know as `t`."""
        typed = self.scratch / f"{keep_as or 'typed'}.parquet"
        with typed_rows(self.db, path, self.scratch, required, optional, mark_zones=True) as rows:
            self.db.execute(f"COPY ({rows}) TO {literal(typed)} (FORMAT parquet)")
        for view in filter(None, ("t", keep_as)):
            self.db.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS FROM {_scan([typed])}")
        return self.add_rows(source, queries)

    def add_rows(self, source: str, queries: Sequence[str]) -> int:
        """As `add_table`, for rows that are already there as `t`."""
        filled = self.db.sql("SELECT count(COLUMNS(*)), count(*) FROM t")
        *counts, rows = filled.fetchall()[0]
        for column, count in zip(filled.columns, counts, strict=False):
            rows_before, count_before = self.column_counts.get((source, column), (0, 0))
            self.column_counts[source, column] = (rows_before + rows, count_before + count)
        return self.add(source, " UNION ALL BY NAME ".join(f"({query})" for query in queries))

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
        self._check_codes(data_name)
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
        has_zones = any(filled for (_, name), (_, filled) in self.column_counts.items() if name.endswith(WITH_ZONE))
        description = {
            "dataset_name": data_name,
            "etl_name": "repbench",
            "etl_version": __version__,
            "meds_version": version("meds"),
            "raw_source_id_columns": ["hadm_id"],
            "other_extension_columns": ["onset_time", "ref_range_lower", "ref_range_upper"],
            "shards": self.shards,
            "has_admission_ids": has_ids,
            "column_counts": [
                {"source": source, "column": column, "rows": rows, "filled": filled}
                for (source, column), (rows, filled) in self.column_counts.items()
                if has_zones or not column.endswith(WITH_ZONE)
            ],
            "event_counts": [{"source": s, "fate": f, "events": n} for (s, f), n in sorted(self.counts.items())],
        }
        storage.write_json(description, self.folder / meds.dataset_metadata_filepath, "meds", data_name)
        for (source, fate), count in sorted(self.counts.items()):
            log.info("%s: %s events %s", source, f"{count:,}", fate)

    def _check_codes(self, data_name: str) -> None:
        staged = _scan(list(self.scratch.glob("part-*/*/*")))
        distinct, longest = self.db.execute(f"SELECT count(DISTINCT code), max(length(code)) FROM {staged}").fetchall()[
            0
        ]
        if distinct > limits.DISTINCT_CODES:
            raise too_many_codes(data_name)
        if (longest or 0) > limits.CODE_CHARACTERS:
            raise RepbenchError(
                f"{data_name} has a code over the limit of {limits.CODE_CHARACTERS:,} characters. "
                "Move free text out of the codes."
            )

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
    with whole(folder) as partial:
        writer = MedsWriter(partial, shards, threads, memory_mb)
        with writer.db:
            yield writer
            writer.finish(data_name, split_seed)
        shutil.rmtree(writer.scratch)
