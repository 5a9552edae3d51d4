"""Read and write files of timelines: the whole ones that a model trains on, and the early ones that it is probed on.

Each is an uncompressed Arrow file with one row per timeline, so that a job can map it instead of loading it.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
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
    parts = iter(parts)
    first = storage.stamped(next(parts), "timelines", data_name, layout=asdict(layout))
    with atomic_write(path) as partial, pa.ipc.new_file(str(partial), first.schema) as file:
        for part in chain([first], parts):
            file.write_table(part.combine_chunks())


def stored_shards(paths: Iterable[StrPath]) -> Iterator[pa.Table]:
    """Map each timelines file from disk."""
    for path in paths:
        shard = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        storage.read_stamp(shard.schema, "timelines", path)
        yield shard


class Timelines:
    """The timelines of all shards, in order of id, so that nothing depends on how they were sharded."""

    def __init__(self, shards: Sequence[pa.Table], layout: Layout) -> None:
        self.layout = layout
        table = pa.concat_tables(shards).replace_schema_metadata()
        batches = table.to_batches()
        self._flat = [Timeline(*(batch[name].values.to_numpy() for name in Timeline._fields)) for batch in batches]

        def gather(arrays: Sequence[Any]) -> NDArray[Any]:
            return np.concatenate([np.asarray(array) for array in arrays]) if arrays else np.empty(0, np.int64)

        self._order = np.argsort(gather([batch[0] for batch in batches]))
        self._keys = table.drop_columns(TOKEN_COLUMNS.names)
        self.ids = gather([batch[0] for batch in batches])[self._order]
        self.splits = gather([batch["split"] for batch in batches])[self._order]
        self._batch = gather([np.full(len(batch), number) for number, batch in enumerate(batches)])[self._order]
        self._start = gather([batch["tokens"].offsets[:-1] for batch in batches])[self._order]
        self.lengths = gather([batch["tokens"].value_lengths() for batch in batches])[self._order]

    @classmethod
    def open(cls, paths: Sequence[StrPath]) -> Self:
        shards = list(stored_shards(paths))
        return cls(shards, Layout(**storage.read_stamp(shards[0].schema, "timelines", paths[0])["layout"]))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Timeline:
        return self._flat[self._batch[row]].part(self._start[row], self._start[row] + self.lengths[row])

    @property
    def keys(self) -> pa.Table:
        """The columns that say whose each timeline is."""
        return self._keys.take(self._order)

    def digest(self, split: str = "train") -> str:
        """A hash of one split's timelines. The sharding plays no part."""
        rows = self.rows_in(split)
        digest = hashlib.sha256(repr((self.layout, self.lengths[rows].tolist())).encode())
        for row in rows:
            for array in self[row]:
                digest.update(array.data)
        return digest.hexdigest()

    def rows_in(self, split: str) -> NDArray[np.intp]:
        return np.flatnonzero(self.splits == split)
