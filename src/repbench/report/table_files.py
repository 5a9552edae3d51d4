"""Build and read the tables that `schemas` describes."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from repbench.io.files import StrPath
from repbench.io.frames import read_table
from repbench.report.schemas import schema_of

Tables = Mapping[str, pl.DataFrame]


def table_of(kind: str, rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    """A column that a row lacks is empty, and so is a NaN."""
    return pl.DataFrame([dict(row) for row in rows], schema=schema_of(kind)).fill_nan(None)


def read_tables(paths: Iterable[StrPath]) -> dict[str, pl.DataFrame]:
    """By file name. The files of several seeds share a name, and become one table."""
    parts: dict[str, list[pl.DataFrame]] = {}
    for path in map(Path, paths):
        parts.setdefault(path.stem, []).append(read_table(path, schema_of(path.stem)))
    return {name: pl.concat(frames) for name, frames in parts.items()}
