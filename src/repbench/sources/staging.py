"""Hold a source's rows on disk by patient shard, with the queries that make events of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa

from repbench.sources.conversions import Kind
from repbench.sources.headers import read_header
from repbench.sources.layout import COLUMNS
from repbench.sources.plain_csv import NotPlainError, typed_blocks
from repbench.sources.sharded_rows import ShardedRows
from repbench.sources.tables import blocks_of, connect, typed_rows

# A source may say of each row why it is left out, or how it was amended. Both are counted. What it keeps has a code.
STAGED_COLUMNS = {**COLUMNS, "dropped": "VARCHAR", "amended": "VARCHAR"}
NO_ROWS = "SELECT " + ", ".join(f"NULL::{type_} AS {name}" for name, type_ in STAGED_COLUMNS.items()) + " WHERE false"
WHY_DROPPED = "CASE WHEN subject_id IS NULL THEN 'no subject_id' ELSE dropped END"
# DuckDB fills the memory that it may have, and is no faster for it.
MOST_MEMORY_MB = 2000


class Staging:
    def __init__(self, scratch: Path, shards: int, threads: int, memory_mb: int) -> None:
        self.scratch, self.shards, self.threads = scratch, shards, threads
        scratch.mkdir(parents=True)
        # By source and fate.
        self.counts: Counter[tuple[str, str]] = Counter()
        # By source and column: the rows, and how many of them are filled.
        self.column_counts: dict[tuple[str, str], tuple[int, int]] = {}
        self._parts: dict[tuple[str, str], list[ShardedRows]] = defaultdict(list)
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
        try:
            blocks = typed_blocks(read_header(path, required), {**required, **optional}, self.threads)
            part = self._stage(source, blocks, queries)
        except NotPlainError:
            with typed_rows(self.db, path, self.scratch, required, optional, mark_zones=True) as rows:
                part = self._stage(source, blocks_of(self.db, rows), queries)
        if keep_as and part.rows:
            self.db.register(keep_as, pa.concat_tables(own for shard in range(self.shards) for own in part.read(shard)))
        return self._count_filled(source, part)

    def add_rows(self, source: str, queries: Sequence[str]) -> int:
        """As `add_table`, for rows that are already there as `t`."""
        return self._count_filled(source, self._stage(source, blocks_of(self.db, "FROM t"), queries))

    def add(self, source: str, select: str) -> None:
        """Stage the rows of a SELECT that has any of `STAGED_COLUMNS`."""
        self._stage(source, blocks_of(self.db, select), ["FROM t"])

    def _stage(self, source: str, blocks: Iterable[pl.DataFrame], queries: Sequence[str]) -> ShardedRows:
        part = ShardedRows(self.scratch / f"part-{sum(map(len, self._parts.values()))}", blocks, self.shards)
        self._parts[source, " UNION ALL BY NAME ".join(f"({query})" for query in queries)].append(part)
        return part

    def _count_filled(self, source: str, part: ShardedRows) -> int:
        for column, filled in part.filled.items():
            rows_before, filled_before = self.column_counts.get((source, column), (0, 0))
            self.column_counts[source, column] = (rows_before + part.rows, filled_before + filled)
        return part.rows

    def events_of(self, shard: int) -> pa.Table:
        """The shard's events that are kept, in no order. All of its events are added to the counts."""
        columns = ", ".join(f"{name}::{type_} AS {name}" for name, type_ in COLUMNS.items())
        tables = [self.db.sql(f"SELECT {columns} FROM ({NO_ROWS})").to_arrow_table()]
        for (source, query), parts in self._parts.items():
            if not (pieces := [piece for part in parts for piece in part.read(shard)]):
                continue
            self.db.register("t", pa.concat_tables(pieces))
            events = f"(({NO_ROWS}) UNION ALL BY NAME {query})"
            fates = self.db.execute(f"SELECT {WHY_DROPPED}, amended, count(*) FROM {events} GROUP BY ALL")
            for dropped, amended, count in fates.fetchall():
                fate = f"left out: {dropped}" if dropped else f"kept: {amended}" if amended else "kept"
                self.counts[source, fate] += count
            tables.append(self.db.sql(f"SELECT {columns} FROM {events} WHERE {WHY_DROPPED} IS NULL").to_arrow_table())
            self.db.unregister("t")
        return pa.concat_tables(tables)
