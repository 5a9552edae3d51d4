"""Read and write Polars frames as stamped parquet files and CSV tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from repbench.io import storage
from repbench.io.files import StrPath

STATES_PER_BATCH = 4096


def write_frame(frame: pl.DataFrame, path: StrPath, kind: str, data_name: str) -> None:
    storage.write_parquet(frame.to_arrow(), path, kind, data_name)


def read_frame(path: StrPath, kind: str, columns: Sequence[str] | None = None) -> pl.DataFrame:
    """Read a parquet file that repbench wrote, once its stamp shows that it is of this kind."""
    storage.read_stamp(pq.read_schema(path), kind, path)
    rows = pl.scan_parquet(Path(path), glob=False, hive_partitioning=False)
    return (rows if columns is None else rows.select(columns)).collect()


def read_hidden(path: StrPath) -> pl.DataFrame:
    """Read hidden states a batch at a time, since `read_frame` would hold them in memory more than once."""
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        storage.read_stamp(file.schema_arrow, "hidden", path)
        column = file.schema_arrow.field("state").type
        states, start = np.empty((file.metadata.num_rows, column.list_size), np.float32), 0
        for batch in file.iter_batches(STATES_PER_BATCH, columns=["state"]):
            states[start : start + len(batch)] = pl.Series(batch["state"]).to_numpy()
            start += len(batch)
        others = file.read([name for name in file.schema_arrow.names if name != "state"])
    return pl.DataFrame(others).with_columns(pl.Series("state", states))


def write_table(frame: pl.DataFrame, path: StrPath, data_name: str) -> None:
    storage.write_csv(frame.iter_rows(named=True), frame.columns, path, data_name)


def read_table(path: StrPath, schema: Mapping[str, type[pl.DataType]] | None = None) -> pl.DataFrame:
    """Read a CSV table that repbench wrote. Without a schema, the types are inferred."""
    frame = pl.read_csv(Path(path).read_bytes(), infer_schema=schema is None, infer_schema_length=None)
    for version in frame["format_version"].unique():
        storage.check_stamp({"format": "table", "format_version": int(version)}, "table", path)
    if schema is not None:
        frame = frame.select(pl.col(name).cast(dtype) for name, dtype in schema.items())
    elif blank := [name for name in frame.columns if not frame[name].count()]:
        frame = frame.with_columns(pl.lit(None).alias(name) for name in blank).head(len(frame))
    return frame.with_columns(pl.col(pl.String).str.strip_prefix("'"))
