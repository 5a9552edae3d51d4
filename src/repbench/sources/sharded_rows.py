"""Rows in a scratch file, from which each patient shard can be read alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

# 2**64 over the golden ratio. The high bits of a product with it are spread evenly, however the ids are spaced.
SCATTER = np.uint64(0x9E3779B97F4A7C15)
PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class ShardedRows:
    def __init__(self, path: Path, blocks: Iterable[pl.DataFrame], shards: int) -> None:
        self.path, self.rows, self.filled = path, 0, Counter[str]()
        # By shard: where each of its pieces starts in the file, and its length.
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)
        with pa.OSFile(str(path), "wb") as file:
            for block in blocks:
                self.rows += len(block)
                self.filled.update({column.name: column.count() for column in block})
                by_shard = block.with_columns(_shard=shards_of(block["subject_id"], shards))
                for (shard,), own in by_shard.partition_by("_shard", as_dict=True, include_key=False).items():
                    start, table = file.tell(), own.to_arrow()
                    with pa.ipc.new_stream(file, table.schema, options=PACKED) as stream:
                        stream.write_table(table)
                    self._pieces[shard].append((start, file.tell() - start))

    def read(self, shard: int) -> list[pa.Table]:
        with pa.OSFile(str(self.path)) as file:
            pieces = self._pieces[shard]
            return [pa.ipc.open_stream(file.read_at(length, start)).read_all() for start, length in pieces]


def shards_of(subjects: pl.Series, shards: int) -> NDArray[np.uint32]:
    scattered = subjects.cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64) * SCATTER
    return ((scattered >> 32) * shards >> 32).astype(np.uint32)
