"""Timelines come back as they were written, however they fall into blocks and shards."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from repbench.io import timelines
from repbench.io.timelines import TOKEN_COLUMNS, Layout, Timelines, write_timelines

LAYOUT = Layout(200_000, 5, 10)
SCHEMA = pa.schema([("admission_id", pa.int64()), ("split", pa.string()), *TOKEN_COLUMNS])


@given(lengths=st.lists(st.integers(1, 40), max_size=20), cuts=st.lists(st.integers(0, 20), min_size=2, max_size=2))
def test_any_timelines_survive_the_disk(tmp_path_factory, lengths, cuts):
    folder, rng, (first, second) = tmp_path_factory.mktemp("timelines"), np.random.default_rng(0), sorted(cuts)
    rows = [
        {"admission_id": int(number), "split": "train", "tokens": rng.integers(200_000, size=length).tolist()}
        | {"values": rng.choice([np.nan, 0.25, -3.0], length).tolist(), "minutes": list(range(length))}
        for number, length in zip(rng.permutation(len(lengths)), lengths, strict=True)
    ]
    table = pa.Table.from_pylist(rows, SCHEMA)
    with patch.object(timelines, "TOKENS_PER_BLOCK", 30):
        write_timelines([table[:first], table[first:second]], LAYOUT, folder / "0", "it")
        write_timelines([table[second:]], LAYOUT, folder / "1", "it")
    stored = Timelines.open([folder / "0", folder / "1"], cached_blocks=1)
    assert stored.keys.to_pydict() == {"admission_id": list(range(len(rows))), "split": ["train"] * len(rows)}
    for row in rows:
        np.testing.assert_equal(list(stored[row["admission_id"]]), [row[name] for name in TOKEN_COLUMNS.names])
    assert stored.digest() == Timelines([table], LAYOUT).digest()
    if rows:
        assert stored.digest() != Timelines([table[1:]], LAYOUT).digest()
