"""Hold a source's rows on disk by patient shard, with the queries that make events of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from repbench.sources.conversions import Kind
from repbench.sources.layout import COLUMNS
from repbench.sources.tables import connect, file_literal, literal, typed_rows

# A source may say of each row why it is left out, or how it was amended. Both are counted.
STAGED_COLUMNS = {**COLUMNS, "dropped": "VARCHAR", "amended": "VARCHAR"}
NO_ROWS = "SELECT " + ", ".join(f"NULL::{type_} AS {name}" for name, type_ in STAGED_COLUMNS.items()) + " WHERE false"
WHY_DROPPED = "CASE WHEN subject_id IS NULL THEN 'no subject_id' WHEN code IS NULL THEN 'no code' ELSE dropped END"
# DuckDB fills the memory that it may have, and is no faster for it.
MOST_MEMORY_MB = 2000


class Staging:
    def __init__(self, scratch: Path, shards: int, threads: int, memory_mb: int) -> None:
        self.scratch, self.shards = scratch, shards
        scratch.mkdir(parents=True)
        # By source and fate.
        self.counts: Counter[tuple[str, str]] = Counter()
        # By source and column: the rows, and how many of them are filled.
        self.column_counts: dict[tuple[str, str], tuple[int, int]] = {}
        self._parts: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self.db = connect(
            threads=threads,
            memory_limit=f"{min(memory_mb // 2, MOST_MEMORY_MB)}MB",
            temp_directory=str(scratch / "spill"),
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
        """Stage a file's rows, and return how many it has. The queries know them as `t`, one shard at a time."""
        with typed_rows(self.db, path, self.scratch, required, optional, mark_zones=True) as rows:
            files = self._stage(source, rows, queries)
        if keep_as and files:
            self.db.execute(f"CREATE TABLE {keep_as} AS FROM {_scan(files)}")
        return self._count_filled(source, files)

    def add_rows(self, source: str, queries: Sequence[str]) -> int:
        """As `add_table`, for rows that are already there as `t`."""
        return self._count_filled(source, self._stage(source, "FROM t", queries))

    def add(self, source: str, select: str) -> None:
        """Stage the rows of a SELECT that has any of `STAGED_COLUMNS`."""
        self._stage(source, select, ["FROM t"])

    def _stage(self, source: str, select: str, queries: Sequence[str]) -> list[Path]:
        part = self.scratch / f"part-{sum(map(len, self._parts.values()))}"
        self.db.execute(
            f"""COPY (SELECT *, hash(subject_id::BIGINT) % {self.shards} AS _shard FROM ({select}))
            TO {literal(part)} (FORMAT parquet, PARTITION_BY _shard, COMPRESSION lz4_raw)"""
        )
        self._parts[source, " UNION ALL BY NAME ".join(f"({query})" for query in queries)].append(part)
        return list(part.glob("*/*"))

    def _count_filled(self, source: str, files: list[Path]) -> int:
        rows, empty = 0, Counter[str]()
        for file in map(pq.read_metadata, files):
            rows += file.num_rows
            for group in map(file.row_group, range(file.num_row_groups)):
                for column in map(group.column, range(group.num_columns)):
                    empty[column.path_in_schema] += column.statistics.null_count
        for column, count in empty.items():
            rows_before, filled_before = self.column_counts.get((source, column), (0, 0))
            self.column_counts[source, column] = (rows_before + rows, filled_before + rows - count)
        return rows

    def take_events(self, shard: int) -> pa.Table:
        """The shard's events that are kept, in no order. Its rows leave the disk."""
        columns = ", ".join(f"{name}::{type_} AS {name}" for name, type_ in COLUMNS.items())
        tables = [self.db.sql(f"SELECT {columns} FROM ({NO_ROWS})").to_arrow_table()]
        for (source, query), parts in self._parts.items():
            if not (files := [file for part in parts for file in part.glob(f"_shard={shard}/*")]):
                continue
            events = f"(WITH t AS NOT MATERIALIZED (FROM {_scan(files)}) ({NO_ROWS}) UNION ALL BY NAME {query})"
            fates = self.db.execute(f"SELECT {WHY_DROPPED}, amended, count(*) FROM {events} GROUP BY ALL")
            for dropped, amended, count in fates.fetchall():
                fate = f"left out: {dropped}" if dropped else f"kept: {amended}" if amended else "kept"
                self.counts[source, fate] += count
            tables.append(self.db.sql(f"SELECT {columns} FROM {events} WHERE {WHY_DROPPED} IS NULL").to_arrow_table())
            for file in files:
                file.unlink()
        return pa.concat_tables(tables)


def _scan(files: list[Path]) -> str:
    return f"read_parquet([{', '.join(map(file_literal, files))}], hive_partitioning = false, can_have_nan = true)"
