"""The stored rows of a tokenization, for those who need to know where each early timeline was cut."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from repbench.io import storage
from repbench.io.files import StrPath


def stored_shards(paths: Iterable[StrPath]) -> Iterator[pa.Table]:
    """Mapped from disk, with the columns of `timelines.SCHEMA`."""
    for path in paths:
        shard = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        storage.read_stamp(shard.schema, "timelines", path)
        yield shard
