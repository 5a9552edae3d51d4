"""Stream a CSV or parquet table through DuckDB with checked types.

A value that can't be converted is an error, never a null. DuckDB's own messages quote rows, so none is passed on.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from repbench.config import limits
from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.conversions import EXPECTED, FORM_PREFIX, NUMBER_KINDS, SQL_TYPES, Kind, conversion_sql, time_form_sql
from repbench.io.csv_checks import checked_csv, count_rows, refuse_ambiguous_numbers, row_too_long_error
from repbench.io.headers import Header, corrupt_file_error, is_gzipped, read_header

ROWS_PER_BLOCK = 150_000


def sql_literal(text: object) -> str:
    """The text as an SQL string.

    >>> print(sql_literal("St Mary's"))
    'St Mary''s'
    """
    return "'" + str(text).replace("'", "''") + "'"


@contextmanager
def typed_rows(
    db: duckdb.DuckDBPyConnection,
    path: Path,
    scratch: Path,
    required: Mapping[str, Kind],
    optional: Mapping[str, Kind] | None = None,
    mark_forms: bool = False,
    encoding: str = UTF8,
) -> Iterator[str]:
    """Yield a SELECT of these columns, to be run inside the block. An optional column that is absent is null.

    With `mark_forms`, each time column gets a second one that holds its `TimeForm`, which `Clock.in_utc` needs.
    """
    header = read_header(path, required, encoding)
    wanted, clean_copy = {**required, **(optional or {})}, scratch / "clean.csv"
    try:
        scan = _parquet_scan(header) if header.is_parquet else _csv_scan(db, header, clean_copy)
        numbers = [name for name, kind in wanted.items() if kind in NUMBER_KINDS and name in header.columns]
        if numbers and header.delimiter == ";":
            refuse_ambiguous_numbers(db, scan, {name: f"c{header.columns.index(name)}" for name in numbers}, path)
        stored_types = [row[1] for row in db.execute(f"DESCRIBE SELECT * FROM {scan}").fetchall()]
        yield f"SELECT {', '.join(_selections(header, stored_types, wanted, mark_forms))} FROM {scan}"
    except duckdb.Error as error:
        raise _explain(error, header, wanted) from None
    finally:
        clean_copy.unlink(missing_ok=True)


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection that works in UTC and downloads nothing."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


def query_blocks(db: duckdb.DuckDBPyConnection, select: str) -> Iterator[pl.DataFrame]:
    """Run the query, and yield its rows a block at a time."""
    # With room for a whole block, DuckDB reads the next while the caller works on this one.
    db.execute("SET streaming_buffer_size = '32MB'")
    try:
        yield from map(pl.DataFrame, db.sql(select).to_arrow_reader(ROWS_PER_BLOCK))
    except OSError as error:
        # This is how Arrow passes on DuckDB's error, which `typed_rows` must see to keep its rows out of the log.
        raise duckdb.Error(str(error)) from None


def read_small_table(
    path: Path,
    scratch: Path,
    columns: Mapping[str, Kind],
    encoding: str = UTF8,
    mark_forms: bool = False,
    optional: Mapping[str, Kind] | None = None,
) -> pa.Table:
    """Read a table that fits in memory, as `typed_rows` converts it."""
    with connect() as db, typed_rows(db, path, scratch, columns, optional, mark_forms, encoding) as rows:
        return db.sql(rows).to_arrow_table()


def _selections(header: Header, stored_types: list[str], wanted: Mapping[str, Kind], mark_forms: bool) -> Iterator[str]:
    """SQL for each wanted column. The scan calls the file's columns c0, c1 and so on."""
    for number, (name, kind) in enumerate(wanted.items()):
        if name not in header.columns:
            yield f"NULL::{SQL_TYPES[kind]} AS {_identifier(name)}"
            continue
        position, fail = header.columns.index(name), f"error('repbench-column-{number}')"
        column, stored_type = f"c{position}", stored_types[position]
        yield f"{conversion_sql(column, stored_type, kind, fail, header.delimiter == ';')} AS {_identifier(name)}"
        if mark_forms and kind == "time":
            form = time_form_sql(column, stored_type, _local_time_sql(header, position))
            yield f"{form} AS {_identifier(FORM_PREFIX + name)}"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _file_literal(path: Path) -> str:
    """The path as SQL. DuckDB takes every path for a glob pattern."""
    return sql_literal(re.sub(r"([*?\[])", r"[\1]", str(path)))


def _local_time_sql(header: Header, position: int) -> str | None:
    """SQL for a parquet column's times in the zone that the file names, which DuckDB drops."""
    zone = getattr(pq.read_schema(header.path).field(position).type, "tz", None) if header.is_parquet else None
    if zone in (None, "UTC"):
        return None
    if zone[0] in "+-":
        return f"(c{position}::TIMESTAMP {zone[0]} {sql_literal(zone[1:] + ':00')}::INTERVAL)"
    return f"timezone({sql_literal(zone)}, c{position})"


def _parquet_scan(header: Header) -> str:
    names = ", ".join(f"c{position}" for position in range(len(header.columns)))
    # Without can_have_nan, DuckDB trusts column statistics that leave NaN out.
    options = "hive_partitioning = false, can_have_nan = true"
    return f"read_parquet({_file_literal(header.path)}, {options}) AS source({names})"


def _csv_scan(db: duckdb.DuckDBPyConnection, header: Header, clean_copy: Path) -> str:
    path, has_multiline_fields = checked_csv(header.path, clean_copy, header.lines_above, header.encoding)
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(header.columns)))
    scan = (
        f"read_csv({_file_literal(path)}, columns = {{{columns}}}, delim = {sql_literal(header.delimiter)}, "
        f"skip = {header.lines_above}, compression = '{'gzip' if is_gzipped(path) else 'none'}', header = true, "
        f"max_line_size = {limits.ROW_BYTES}, parallel = {not has_multiline_fields}, "
        """quote = '"', escape = '"', auto_detect = false, strict_mode = true, hive_partitioning = false)"""
    )
    # On one thread, DuckDB takes a quote that is left open for the end of the file, and says nothing.
    if has_multiline_fields and db.sql(f"SELECT count(*) FROM {scan}").fetchall() != [(count_rows(path, header),)]:
        raise RepbenchError(
            f"{header.path}: a quote is left open. The file is truncated or was edited. Download or export it again."
        )
    return scan


def _explain(error: duckdb.Error, header: Header, wanted: Mapping[str, Kind]) -> Exception:
    """An error that names the file and the cause, and quotes no row."""
    path, first_line = header.path, str(error).partition("\n")[0]
    if match := re.search(r"repbench-column-(\d+)", first_line):
        name, kind = list(wanted.items())[int(match[1])]
        return RepbenchError(f"{path}: the column {name} holds a value that is not {EXPECTED[kind]}.")
    if re.search("Maximum line size|maximum line size", str(error)):
        return row_too_long_error(path)
    if match := re.search(r"CSV Error on Line: (\d+)", first_line):
        return RepbenchError(
            f"{path}, line {match[1]}: the row does not have the header's {len(header.columns)} fields, or a quote is "
            "left open. The file is truncated or was edited. Download or export it again."
        )
    if first_line.startswith("Out of Memory"):
        return RepbenchError(f"Memory ran out while reading {path}. Raise mem_mb in this size's resources.")
    if "No space left" in first_line or "quota" in first_line:
        return RepbenchError(f"The disk filled up while reading {path}. Free some space beside results/.")
    if isinstance(error, duckdb.BinderException | duckdb.ParserException | duckdb.CatalogException):
        return error  # A fault in our SQL, raised before any row is read.
    return corrupt_file_error(path)
