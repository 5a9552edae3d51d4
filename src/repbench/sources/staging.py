"""Make events of a source's rows, and hold them on disk by patient shard."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.config import limits
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind, TimeForm
from repbench.io.csv_shape import NotPlainError
from repbench.io.headers import read_header
from repbench.io.plain_csv import typed_blocks
from repbench.io.tables import blocks_of, connect, typed_rows
from repbench.sources.clock import Clock, has_time_of_day, to_utc
from repbench.sources.copies import Copies
from repbench.sources.event_rules import WITHOUT_CODE, Code, EventRule
from repbench.sources.layout import COLUMNS
from repbench.sources.meds.files import too_many_codes
from repbench.sources.patient_counts import PatientCounts
from repbench.sources.reading import SourceReading
from repbench.sources.sharded_rows import ShardedRows

NO_EVENTS = pl.DataFrame(schema=COLUMNS).cast({"code": pl.UInt32})
# DuckDB fills the memory that it may have, and is no faster for it.
MOST_MEMORY_MB = 2000


class Staging:
    def __init__(
        self, scratch: Path, data_name: str, shards: int, threads: int, memory_mb: int, reading: SourceReading
    ) -> None:
        self.scratch, self.data_name, self.shards, self.threads = scratch, data_name, shards, threads
        self.reading, self.clock, self._copies = reading, Clock(reading.time_zone), Copies()
        scratch.mkdir(parents=True)
        # By source and fate.
        self.counts: Counter[tuple[str, str]] = Counter()
        # By source and column: the rows, and how many of them are filled.
        self.column_counts: dict[tuple[str, str], tuple[int, int]] = {}
        # The patients behind `counts`, and behind the filled rows of each column.
        self.fate_patients, self.column_patients = PatientCounts(), PatientCounts()
        # In order of their numbers.
        self.code_numbers: dict[str, int] = {}
        # The codes that have been seen with a time of day.
        self.timed_codes: set[str] = set()
        # By source, and by their rule's `once_as`.
        self._parts: dict[tuple[str, str | None], list[ShardedRows]] = defaultdict(list)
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
        rules: Sequence[EventRule],
        may_be_copy: bool = False,
    ) -> int:
        """Stage a file's events, and return how many rows it has."""
        header = read_header(path, required, self.reading.encoding)

        def stage(blocks: Iterable[pl.DataFrame]) -> int:
            in_utc = (self.clock.in_utc(block, path) for block in blocks)
            return self._stage(source, self._copies.checked(path, in_utc) if may_be_copy else in_utc, rules)

        try:
            return stage(typed_blocks(self.db, header, {**required, **optional}, self.threads))
        except NotPlainError:
            with typed_rows(
                self.db, path, self.scratch, required, optional, mark_forms=True, encoding=header.encoding
            ) as rows:
                return stage(blocks_of(self.db, rows))

    def add(self, source: str, events: pl.DataFrame) -> None:
        """Stage events that have any of `COLUMNS`. Their times are local."""
        self.clock.seen.setdefault(TimeForm.LOCAL, source)
        events = events.with_columns(
            to_utc(times, self.clock.time_zone) for times in events.select(pl.col(pl.Datetime))
        )
        columns = {name: pl.col(name) for name in events.columns if name != "code"}
        self._stage(source, [events], [EventRule(Code(pl.col("code")), columns, left_out=WITHOUT_CODE)])

    def _stage(self, source: str, blocks: Iterable[pl.DataFrame], rules: Sequence[EventRule]) -> int:
        """Nothing is taken on before the last block, since the quick reader may give up at any."""
        # A second try takes the same files, and so writes over the first.
        paths = (self.scratch / f"part-{number}" for number in count(sum(map(len, self._parts.values()))))
        parts = {once_as: ShardedRows(next(paths), self.shards) for once_as in {rule.once_as for rule in rules}}
        numbers, rows, filled, fates = dict(self.code_numbers), 0, Counter[str](), Counter[str]()
        for block in blocks:
            rows += len(block)
            filled.update({column.name: column.count() for column in block})
            for column in block.columns:
                self.column_patients.add(source, column, block, pl.col(column).is_not_null())
            for rule in rules:
                met = partial(self.fate_patients.add, source)
                kept, own_fates = rule.kept_rows(block) if rule.once_as else rule.kept_rows(block, met)
                if rule.once_as:
                    met(f"kept: {rule.once_as}", kept, pl.lit(True))
                codes, places = rule.code.of(kept)
                events = rule.events(kept).with_columns(code=self._numbered(codes, numbers).gather(places))
                if self.reading.timing and "time" in events.columns:
                    self._note_timed(codes, places, events["time"])
                parts[rule.once_as].add(events.unique() if rule.once_as else events)
                fates.update({} if rule.once_as else own_fates)
        self.code_numbers = numbers
        self.counts.update({(source, fate): events for fate, events in fates.items()})
        for once_as, part in parts.items():
            part.flush()
            self._parts[source, once_as].append(part)
        for column in filled:
            rows_before, filled_before = self.column_counts.get((source, column), (0, 0))
            self.column_counts[source, column] = (rows_before + rows, filled_before + filled[column])
        return rows

    def _note_timed(self, codes: pl.Series, places: NDArray[np.int32], times: pl.Series) -> None:
        """After the first blocks, few rows have a code that is still in doubt."""
        in_doubt = np.array([code not in self.timed_codes for code in codes.to_list()], bool)
        rows = np.flatnonzero(in_doubt[places])
        timed = rows[has_time_of_day(times.gather(rows), self.clock.time_zone).to_numpy()]
        self.timed_codes.update(codes.filter(np.bincount(places[timed], minlength=len(codes)) > 0))

    def _numbered(self, codes: pl.Series, numbers: dict[str, int]) -> pl.Series:
        """Codes that are new are added to `numbers`."""
        texts = codes.to_list()
        if max(map(len, texts), default=0) > limits.CODE_CHARACTERS:
            raise RepbenchError(
                f"{self.data_name} has a code over the limit of {limits.CODE_CHARACTERS:,} characters. "
                "Move free text out of the codes."
            )
        numbered = pl.Series([numbers.setdefault(text, len(numbers)) for text in texts], dtype=pl.UInt32)
        if len(numbers) > limits.DISTINCT_CODES:
            raise too_many_codes(self.data_name)
        return numbered

    def events_of(self, shard: int) -> tuple[pl.DataFrame, Counter[tuple[str, str]]]:
        """The shard's events, in no order and with numbered codes, and what they add to `counts`."""
        pieces, counts = [NO_EVENTS], Counter[tuple[str, str]]()
        for (source, once_as), parts in self._parts.items():
            own = [piece for part in parts for piece in part.read(shard)]
            if own and once_as:
                own = [pl.concat(own, how="diagonal").unique()]
                counts[source, f"kept: {once_as}"] = len(own[0])
            pieces += own
        return pl.concat(pieces, how="diagonal", rechunk=True), counts
