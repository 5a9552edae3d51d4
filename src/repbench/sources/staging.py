"""Turn a source's rows into events, and hold them in scratch files until each patient shard is written."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.config import limits
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind, TimeForm
from repbench.io.tables import connect, query_blocks, typed_rows
from repbench.sources.clock import Clock, has_time_of_day, to_utc
from repbench.sources.copies import CopyDetector
from repbench.sources.event_rules import WITHOUT_CODE, Code, EventRule, SourceReason
from repbench.sources.exclusions import RowCounts
from repbench.sources.layout import COLUMNS
from repbench.sources.meds.files import too_many_codes_error
from repbench.sources.reading import SourceReading
from repbench.sources.text_results import TEXT, result_texts

NO_EVENTS = pl.DataFrame(schema=COLUMNS).cast({"code": pl.UInt32})
# DuckDB fills the memory that it may have, and is no faster for it.
MAX_DUCKDB_MB = 2000
# Far above any floor for small cells. To count on would slow the reading of every block.
MAX_PATIENTS_COUNTED = 1000
# Each piece of a scratch file has a fixed cost, and with many shards a block would give tiny ones.
ROWS_PER_PIECE, MAX_BUFFERED_ROWS = 10_000, 2_000_000
# 2**64 over the golden ratio. The high bits of a product with it are spread evenly, however the ids are spaced.
FIBONACCI_HASH = np.uint64(0x9E3779B97F4A7C15)


class Staging:
    """Takes a source's tables one by one. `MedsWriter` adds the writing of the dataset."""

    def __init__(
        self, scratch: Path, data_name: str, shards: int, threads: int, memory_mb: int, reading: SourceReading
    ) -> None:
        self.scratch, self.data_name, self.shards, self.threads = scratch, data_name, shards, threads
        self.reading, self.clock, self._copies = reading, Clock(reading.time_zone), CopyDetector()
        scratch.mkdir(parents=True)
        self.event_counts = RowCounts(MAX_PATIENTS_COUNTED)  # By table and reason.
        self.filled_counts = RowCounts(MAX_PATIENTS_COUNTED)  # By table and column.
        self.table_rows: dict[str, int] = defaultdict(int)
        self.code_numbers: dict[str, int] = {}  # In order of their numbers.
        self.codes_with_time_of_day: set[str] = set()
        self._files: dict[tuple[str, bool], ShardedRows] = {}  # By table, and by their rule's `is_distinct`.
        self.texts = ShardedRows(scratch / "texts", shards)  # Which patient has which text, under which code.
        self.db = connect(
            threads=threads,
            memory_limit=f"{min(memory_mb // 2, MAX_DUCKDB_MB)}MB",
            temp_directory=str(scratch / "spill"),
            preserve_insertion_order=False,
            # One scratch file is rewritten for each table.
            enable_external_file_cache=False,
        )

    def add_table(
        self,
        table: str,
        path: Path,
        required: Mapping[str, Kind],
        optional: Mapping[str, Kind],
        rules: Sequence[EventRule],
        may_be_copy: bool = False,
        prepare: Callable[[pl.DataFrame], pl.DataFrame] = lambda block: block,
    ) -> int:
        """Stage the events of a CSV or parquet file, and return how many rows it has. `table` names it in counts.

        `prepare` changes each block of rows before the rules see it.
        """
        encoding = self.reading.encoding
        with typed_rows(self.db, path, self.scratch, required, optional, mark_forms=True, encoding=encoding) as rows:
            blocks = (prepare(self.clock.in_utc(block, path)) for block in query_blocks(self.db, rows))
            return self.add_blocks(table, self._copies.check_blocks(path, blocks) if may_be_copy else blocks, rules)

    def add(self, table: str, events: pl.DataFrame) -> None:
        """Stage events that are in memory, with any of `COLUMNS`. Their times are local."""
        self.clock.seen.setdefault(TimeForm.LOCAL, table)
        zone = self.clock.time_zone
        events = events.with_columns(to_utc(times, zone) for times in events.select(pl.col(pl.Datetime)))
        columns = {name: pl.col(name) for name in events.columns if name != "code"}
        self.add_blocks(table, [events], [EventRule(Code(pl.col("code")), columns, left_out=WITHOUT_CODE)])

    def staged_patients(self) -> set[int]:
        pieces = (piece for file in self._files.values() for shard in range(self.shards) for piece in file.read(shard))
        return {patient for piece in pieces for patient in piece["subject_id"].unique().to_list()}

    def read_shard(self, shard: int) -> pl.DataFrame:
        """The shard's events, unsorted and with numbered codes. This counts the distinct ones, so call it once."""
        events = [NO_EVENTS]
        for (table, is_distinct), file in self._files.items():
            pieces = list(file.read(shard))
            if pieces and is_distinct:
                pieces = [pl.concat(pieces, how="diagonal").unique()]
                self.event_counts.add_rows(table, SourceReason.FROM_COLUMN, pieces[0])
            events += pieces
        return pl.concat(events, how="diagonal", rechunk=True)

    def add_blocks(self, table: str, blocks: Iterable[pl.DataFrame], rules: Sequence[EventRule]) -> int:
        """Stage the events of rows whose times have been through the clock, and return how many rows there were."""
        rows_before = self.table_rows[table]
        for block in blocks:
            self.table_rows[table] += len(block)
            for column in block:
                self.filled_counts.add_patients(table, column.name, block["subject_id"].filter(column.is_not_null()))
            for rule in rules:
                self._stage_events(table, rule, rule.kept_rows(block, self.event_counts, table))
        for file in (*self._files.values(), self.texts):
            file.flush()
        return self.table_rows[table] - rows_before

    def _stage_events(self, table: str, rule: EventRule, rows: pl.DataFrame) -> None:
        codes, indices = rule.code.encode(rows)
        events = rule.events(rows).with_columns(code=self.number_codes(codes).gather(indices))
        if rule.text is not None:
            events = self._with_texts(events, rows.select(rule.text).to_series())
        if self.reading.timing and "time" in events.columns:
            self._note_times_of_day(codes, indices, events["time"])
        if (key := (table, rule.is_distinct)) not in self._files:
            self._files[key] = ShardedRows(self.scratch / f"part-{len(self._files)}", self.shards)
        self._files[key].add(events.unique() if rule.is_distinct else events)

    def _with_texts(self, events: pl.DataFrame, texts: pl.Series) -> pl.DataFrame:
        """Add the text of each event that has no number."""
        if "numeric_value" in events.columns:
            texts = texts.set(events["numeric_value"].is_not_null(), None)
        events = events.with_columns(result_texts(texts).alias(TEXT))
        self.texts.add(events.select("subject_id", "code", TEXT).drop_nulls().unique())
        return events

    def _note_times_of_day(self, codes: pl.Series, indices: NDArray[np.int32], times: pl.Series) -> None:
        """Add to `codes_with_time_of_day`. After the first blocks, few rows have a code that is not yet in it."""
        is_undecided = np.array([code not in self.codes_with_time_of_day for code in codes.to_list()], bool)
        rows = np.flatnonzero(is_undecided[indices])
        timed_rows = rows[has_time_of_day(times.gather(rows), self.clock.time_zone).to_numpy()]
        self.codes_with_time_of_day.update(codes.filter(np.bincount(indices[timed_rows], minlength=len(codes)) > 0))

    def number_codes(self, codes: pl.Series) -> pl.Series:
        """Each code's number. A new code takes the next one."""
        texts, known = codes.to_list(), self.code_numbers
        if max(map(len, texts), default=0) > limits.CODE_CHARACTERS:
            raise RepbenchError(
                f"{self.data_name} has a code over the limit of {limits.CODE_CHARACTERS:,} characters. "
                "Move free text out of the codes."
            )
        numbers = pl.Series([known.setdefault(text, len(known)) for text in texts], dtype=pl.UInt32)
        if len(known) > limits.DISTINCT_CODES:
            raise too_many_codes_error(self.data_name)
        return numbers


class ShardedRows:
    """Rows in one scratch file, from which each patient shard can be read alone."""

    def __init__(self, path: Path, shards: int) -> None:
        self.path, self.shards = path, shards
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)  # By shard: offsets and lengths.
        self._buffer: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        """Add rows, which can be read once they are flushed."""
        self._buffer.append(rows)
        if sum(map(len, self._buffer)) >= min(ROWS_PER_PIECE * self.shards, MAX_BUFFERED_ROWS):
            self.flush()

    def flush(self) -> None:
        if not self._buffer:
            return
        rows, self._buffer = pl.concat(self._buffer, how="diagonal"), []
        rows = rows.with_columns(shard=shard_numbers(rows["subject_id"], self.shards))
        with self.path.open("ab") as file:
            for (shard,), piece in rows.partition_by("shard", as_dict=True, include_key=False).items():
                packed = piece.write_ipc_stream(None, compression="lz4").getbuffer()
                self._pieces[shard].append((file.tell(), file.write(packed)))

    def read(self, shard: int) -> Iterator[pl.DataFrame]:
        for offset, length in self._pieces[shard]:
            with self.path.open("rb") as file:
                file.seek(offset)
                yield pl.read_ipc_stream(file.read(length))


def shard_numbers(subject_ids: pl.Series, shards: int) -> NDArray[np.uint32]:
    """The shard of each patient."""
    hashes = subject_ids.cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64) * FIBONACCI_HASH
    return ((hashes >> 32) * shards >> 32).astype(np.uint32)
