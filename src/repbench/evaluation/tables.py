"""Declare and build the result tables of the evaluation and of the studies."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

Schema = dict[str, type[pl.DataType]]
Row = dict[str, Any]


def columns(dtype: type[pl.DataType], names: str) -> Schema:
    """Columns of one type. Join several such groups with `|` to make a schema.

    >>> columns(pl.String, "arm outcome") | columns(pl.Float64, "value")
    {'arm': String, 'outcome': String, 'value': Float64}
    """
    return dict.fromkeys(names.split(), dtype)


def build_table(schema: Mapping[str, type[pl.DataType]], rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    """A table of these rows. A cell is empty where its row lacks the column or holds NaN."""
    return pl.DataFrame([dict(row) for row in rows], schema=dict(schema)).fill_nan(None)
