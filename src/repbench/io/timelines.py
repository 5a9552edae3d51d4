"""Read and write files of timelines: the whole ones that a model trains on, and the early ones that it is probed on.

Each is an Arrow file with one row per timeline. Its blocks are compressed apart, so a job unpacks only those it reads.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache, partial
from itertools import chain, pairwise
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from repbench.io import storage
from repbench.io.files import StrPath, atomic_write

PAD, UNKNOWN, START, END, CONTINUE = range(5)
SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[START]", "[END]", "[CONTINUE]")

# Other columns say whose timeline a row is. The first is its id: of an admission, a patient or a sample.
TOKEN_COLUMNS = pa.schema(
    {
        "tokens": pa.large_list(pa.int32()),
        # At a bin, fused or not, its weight against the one below. At [NUM], the z-score. In a tokenization of normal
        # scores, the score, at the code. Elsewhere NaN.
        "values": pa.large_list(pa.float32()),
        "minutes": pa.large_list(pa.int32()),
    }
)
LENGTH = "length"  # A stored column since version 3, so that opening a file unpacks no token.
TOKENS_PER_BLOCK = 1 << 13  # It takes a fifth of a millisecond to unpack.
# How many a job keeps unpacked: about 200 MB, or 2 GB for training, which reads short timelines in random order.
CACHED_BLOCKS, CACHED_BLOCKS_IN_TRAINING = 2_000, 20_000


@dataclass(frozen=True)
class Layout:
    """What a model needs to know of a vocabulary. The shared value tokens are the bins, or [NUM], or none if fused."""

    vocab_size: int
    first_value_token: int
    value_tokens: int
    # For each code, how many fused bins follow its token. Empty if bins are not fused, and None in version 1.
    fused_bins: tuple[int, ...] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.fused_bins, list):
            object.__setattr__(self, "fused_bins", tuple(self.fused_bins))

    @property
    def first_code_token(self) -> int:
        return self.first_value_token + self.value_tokens

    @property
    def code_count(self) -> int:
        return len(self.fused_bins) if self.fused_bins else self.vocab_size - self.first_code_token


_RANKS = np.arange(1, 400) / 400
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(rank) for rank in _RANKS])


def normal_quantiles(ranks: NDArray[Any]) -> NDArray[np.float32]:
    """The normal scores of ranks between 0 and 1, from a table. They stop at 2.8 on either side.

    >>> normal_quantiles(np.array([0.5, 0.975, 1])).astype(float).round(2).tolist()
    [0.0, 1.96, 2.81]
    """
    return np.interp(ranks, _RANKS, _NORMAL_QUANTILES).astype(np.float32)


class Timeline(NamedTuple):
    """A sequence of tokens, with the value and the minute of each."""

    tokens: NDArray[np.int32]
    values: NDArray[np.float32]
    minutes: NDArray[np.int32]

    @property
    def length(self) -> int:
        return len(self.tokens)

    def part(self, start: int, end: int) -> "Timeline":
        return Timeline(self.tokens[start:end], self.values[start:end], self.minutes[start:end])

    @classmethod
    def join(cls, parts: Sequence["Timeline"]) -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @classmethod
    def filler(cls, token: int, count: int, minute: int) -> Self:
        """One token repeated, with no value."""
        return cls(
            np.full(count, token, np.int32), np.full(count, np.nan, np.float32), np.full(count, minute, np.int32)
        )


def write_timelines(parts: Iterable[pa.Table], layout: Layout, path: StrPath, data_name: str) -> None:
    """Write one table or more, one after another."""
    parts = map(_with_lengths, parts)
    first = storage.stamped(next(parts), "timelines", data_name, layout=asdict(layout))
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)
    with atomic_write(path) as unfinished, pa.ipc.new_file(str(unfinished), first.schema, options=options) as file:
        for batch in chain.from_iterable(part.combine_chunks().to_batches() for part in chain([first], parts)):
            # Arrow's own conversion would import pandas, which takes longer than writing a shard.
            block_of_row = np.from_dlpack(batch[LENGTH]).cumsum() // TOKENS_PER_BLOCK
            for start, end in pairwise([0, *np.flatnonzero(np.diff(block_of_row)) + 1, len(batch)]):
                file.write_batch(batch[start:end])


def _with_lengths(table: pa.Table) -> pa.Table:
    return table.append_column(LENGTH, pc.list_value_length(table["tokens"]))


class Shard(NamedTuple):
    """Timelines in blocks: their keys and lengths, with a chunk for each block, and a function that reads a block."""

    index: pa.Table
    read_block: Callable[[int], pa.RecordBatch]

    @classmethod
    def in_memory(cls, table: pa.Table) -> Self:
        table = table.combine_chunks()
        return cls(_with_lengths(table).drop_columns(TOKEN_COLUMNS.names), table.to_batches().__getitem__)

    @classmethod
    def open(cls, path: StrPath) -> Self:
        mapped, options = pa.memory_map(str(path)), partial(pa.ipc.IpcReadOptions, use_threads=False)
        file = pa.ipc.open_file(mapped, options=options())
        if storage.read_stamp(file.schema, "timelines", path)["format_version"] < 3:  # It is not compressed.
            return cls(_with_lengths(file.read_all()).drop_columns(TOKEN_COLUMNS.names), file.get_batch)
        keys = [number for number, name in enumerate(file.schema.names) if name not in TOKEN_COLUMNS.names]
        return cls(pa.ipc.open_file(mapped, options=options(included_fields=keys)).read_all(), file.get_batch)


class Timelines:
    """The timelines of all shards, in order of id, so that nothing depends on how they were sharded."""

    def __init__(self, shards: Sequence[pa.Table | Shard], layout: Layout, cached_blocks: int = CACHED_BLOCKS) -> None:
        self.layout = layout
        opened = [shard if isinstance(shard, Shard) else Shard.in_memory(shard) for shard in shards]
        readers, rows_per_block = [], []
        for index, read_block in opened:
            sizes = [len(chunk) for chunk in index.column(0).chunks]
            readers += [partial(read_block, number) for number in range(len(sizes))]
            rows_per_block += sizes
        self._block = lru_cache(cached_blocks)(lambda number: _end_to_end(readers[number]()))

        index = pa.concat_tables(shard.index for shard in opened).replace_schema_metadata().combine_chunks()
        ids, lengths = np.asarray(index.column(0)), np.asarray(index[LENGTH])
        blocks, starts = np.repeat(np.arange(len(readers)), rows_per_block), lengths.cumsum() - lengths
        starts -= starts[np.searchsorted(blocks, blocks)]
        order = np.argsort(ids)
        self.ids, self.lengths, self.splits = ids[order], lengths[order], np.asarray(index["split"])[order]
        self._block_of, self._start = blocks[order], starts[order]
        self.keys = index.drop_columns(LENGTH).take(order)  # The columns that say whose each timeline is.

    @classmethod
    def open(cls, paths: Sequence[StrPath], cached_blocks: int = CACHED_BLOCKS) -> Self:
        shards = list(map(Shard.open, paths))
        layout = Layout(**storage.read_stamp(shards[0].index.schema, "timelines", paths[0])["layout"])
        return cls(shards, layout, cached_blocks)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Timeline:
        return self._block(self._block_of[row]).part(self._start[row], self._start[row] + self.lengths[row])

    def digest(self, split: str = "train") -> str:
        """A hash of one split's timelines. The sharding plays no part."""
        rows = self.rows_in(split)
        in_stored_order = rows[np.argsort(self._block_of[rows])]
        digests = {row: hashlib.sha256(b"".join(self[row])).digest() for row in in_stored_order}  # type: ignore[arg-type]
        return hashlib.sha256(b"".join([repr(self.layout).encode(), *map(digests.__getitem__, rows)])).hexdigest()

    def rows_in(self, split: str) -> NDArray[np.intp]:
        return np.flatnonzero(self.splits == split)


def _end_to_end(block: pa.RecordBatch) -> Timeline:
    return Timeline(*(block[name].flatten().to_numpy() for name in Timeline._fields))
