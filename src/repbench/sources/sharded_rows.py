"""Rows in a scratch file, from which each patient shard can be read alone."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

# 2**64 over the golden ratio. The high bits of a product with it are spread evenly, however the ids are spaced.
SCATTER = np.uint64(0x9E3779B97F4A7C15)
PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
# Each piece has a fixed cost, and with many shards a block would give tiny ones.
ROWS_PER_PIECE, MOST_ROWS_WAITING = 10_000, 2_000_000


class ShardedRows:
    def __init__(self, path: Path, shards: int) -> None:
        self.path, self.shards = path, shards
        path.write_bytes(b"")
        # By shard: where each of its pieces starts in the file, and its length.
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._waiting: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        """The rows can be read once they are flushed."""
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= min(ROWS_PER_PIECE * self.shards, MOST_ROWS_WAITING):
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = pl.concat(self._waiting, how="diagonal", rechunk=True), []
        shards = shards_of(rows["subject_id"], self.shards)
        table, first = rows[np.argsort(shards, kind="stable")].to_arrow(), 0
        with self.path.open("ab") as file:
            for shard, count in enumerate(np.bincount(shards).tolist()):
                if count:
                    piece = pa.BufferOutputStream()
                    with pa.ipc.new_stream(piece, table.schema, options=PACKED) as stream:
                        stream.write_table(table.slice(first, count))
                    self._pieces[shard].append((file.tell(), file.write(piece.getvalue())))
                    first += count

    def read(self, shard: int) -> Iterator[pl.DataFrame]:
        for start, length in self._pieces[shard]:
            with pa.OSFile(str(self.path)) as file:
                yield pl.DataFrame(pa.ipc.open_stream(file.read_at(length, start)).read_all())


def shards_of(subjects: pl.Series, shards: int) -> NDArray[np.unsignedinteger]:
    scattered = subjects.cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64) * SCATTER
    # The narrower the type, the quicker it sorts.
    return ((scattered >> 32) * shards >> 32).astype(np.min_scalar_type(shards))
