"""Read a CSV in its plainest form quickly: Polars splits it, and a repeated text is converted once.

Anything else raises `NotPlainError`, and is left for `tables.typed_rows` to read or to explain.
"""

import codecs
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import duckdb
import polars as pl

from repbench.config import limits
from repbench.config.encoding import UTF8
from repbench.io.conversions import FORM_OF, NUMBERS, SQL_TYPES, Kind, converted
from repbench.io.csv_shape import NotPlainError, filled_lines
from repbench.io.headers import Header, open_bytes

BLOCK_BYTES = 1 << 24
TYPES: dict[str, pl.DataType] = {
    "BIGINT": pl.Int64(),
    "FLOAT": pl.Float32(),
    "DOUBLE": pl.Float64(),
    "BOOLEAN": pl.Boolean(),
    "TIMESTAMP": pl.Datetime("us"),
    "VARCHAR": pl.String(),
}
# What the parser itself converts. A number passes through a double, as it does in SQL.
PARSED_AS = {"BIGINT": pl.Int64, "FLOAT": pl.Float64, "DOUBLE": pl.Float64}
# The format alone would also take a short year, or a leap second.
TIME_FORMAT, TIME_PATTERN = "%Y-%m-%d %H:%M:%S", r"(?-u)^[1-9]\d{3}-\d\d-\d\d \d\d:\d\d:[0-5]\d$"


def typed_blocks(
    db: duckdb.DuckDBPyConnection, header: Header, wanted: Mapping[str, Kind], threads: int
) -> Iterator[pl.DataFrame]:
    """The rows that `typed_rows` gives with `mark_forms`."""
    may_have_decimal_commas = header.delimiter == ";" and any(kind in NUMBERS for kind in wanted.values())
    if header.is_parquet or header.lines_above or header.encoding != UTF8 or may_have_decimal_commas:
        raise NotPlainError
    begun = deque[Future[pl.DataFrame]]()
    with ThreadPoolExecutor(threads) as pool:
        for block in _blocks(header):
            begun.append(pool.submit(_typed, db.cursor(), block, header, wanted))
            if len(begun) > threads:
                yield begun.popleft().result()
        yield from (each.result() for each in begun)


def _blocks(header: Header) -> Iterator[bytes]:
    with open_bytes(header.path) as file:
        names = file.readline(limits.ROW_BYTES).removeprefix(codecs.BOM_UTF8)
        filled_lines(names, header.delimiter, len(header.columns))
        while block := file.read(BLOCK_BYTES) + file.readline(limits.ROW_BYTES):
            yield block


def _typed(db: duckdb.DuckDBPyConnection, block: bytes, header: Header, wanted: Mapping[str, Kind]) -> pl.DataFrame:
    present = {name: kind for name, kind in wanted.items() if name in header.columns}
    try:
        rows = pl.DataFrame(_converted(db, column, present[column.name]) for column in _split(block, header, present))
    # Polars takes a block that opens with x^ for a compressed one, and raises OSError.
    except (pl.exceptions.PolarsError, duckdb.Error, OSError):
        raise NotPlainError from None
    absent = (pl.lit(None, TYPES[SQL_TYPES[kind]]).alias(name) for name, kind in wanted.items() if name not in present)
    forms = (pl.lit(None, pl.String).alias(FORM_OF + name) for name, kind in present.items() if kind == "time")
    return rows.with_columns(absent).select(*wanted, *forms)


def _split(block: bytes, header: Header, present: Mapping[str, Kind]) -> pl.DataFrame:
    is_filled = filled_lines(block, header.delimiter, len(header.columns))
    chosen = {header.columns.index(name): name for name in present}
    types = {place: PARSED_AS.get(SQL_TYPES[present[name]], pl.String) for place, name in chosen.items()}
    schema = {f"c{place}": types.get(place, pl.String) for place in range(len(header.columns))}
    rows = pl.read_csv(block, has_header=False, separator=header.delimiter, schema=schema, columns=sorted(chosen))
    if len(rows) != len(is_filled):
        raise NotPlainError
    rows = rows.rename({f"c{place}": name for place, name in chosen.items()})
    return (rows if is_filled.all() else rows.filter(is_filled)).rechunk()


def _converted(db: duckdb.DuckDBPyConnection, column: pl.Series, kind: Kind) -> pl.Series:
    if column.dtype == pl.String:
        return _times(column) if kind == "time" else _through_sql(db, column, kind)
    numbers = column.cast(TYPES[SQL_TYPES[kind]])
    if numbers.dtype.is_float() and not numbers.is_finite().all():
        raise NotPlainError
    return numbers


def _times(column: pl.Series) -> pl.Series:
    """Most rows have the time of the row before."""
    texts = column.rle().struct.field("value").alias(column.name).replace("", None)
    if not texts.str.contains(TIME_PATTERN).all():
        raise NotPlainError
    return texts.str.to_datetime(TIME_FORMAT, time_unit="us", cache=False).gather(column.rle_id())


def _through_sql(db: duckdb.DuckDBPyConnection, column: pl.Series, kind: Kind) -> pl.Series:
    db.register("texts", column.unique().drop_nulls().to_frame("text").to_arrow())
    value = converted("text", "VARCHAR", kind, "error('not plain')", decimal_comma=False)
    texts, values = pl.DataFrame(db.sql(f"SELECT text, ({value})::{SQL_TYPES[kind]} FROM texts").to_arrow_table())
    if texts.equals(values, check_dtypes=True):
        return column
    return column.replace_strict(texts, values, default=None, return_dtype=values.dtype)
