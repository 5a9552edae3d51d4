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
from repbench.io.conversions import (
    EXPECTED,
    FORM_OF,
    NUMBERS,
    SQL_TYPES,
    Kind,
    converted,
    quickly_converted,
    time_form,
)
from repbench.io.decimals import refuse_ambiguous_numbers
from repbench.io.headers import Header, damaged, is_gzipped, read_header
from repbench.io.plain_text import count_rows, readable, row_too_long

ROWS_PER_BLOCK = 500_000


def literal(text: object) -> str:
    """
    >>> print(literal("St Mary's"))
    'St Mary''s'
    """
    return "'" + str(text).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB takes every path for a pattern."""
    return literal(re.sub(r"([*?\[])", r"[\1]", str(path)))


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
    """Yield a SELECT of these columns, to be run inside the block. An absent optional column is null."""
    header = read_header(path, required, encoding)
    wanted = {**required, **(optional or {})}
    rewritten = scratch / "rewritten.csv"
    try:
        scan = _parquet_scan(header) if header.is_parquet else _csv_scan(db, header, rewritten)
        types = [row[1] for row in db.execute(f"DESCRIBE SELECT * FROM {scan}").fetchall()]
        numbers = [name for name, kind in wanted.items() if kind in NUMBERS and name in header.columns]
        if numbers and header.delimiter == ";":
            refuse_ambiguous_numbers(db, scan, {name: f"c{header.columns.index(name)}" for name in numbers}, path)
        selected, forms, quick = [], [], ["*"]
        for number, (name, kind) in enumerate(wanted.items()):
            if name in header.columns:
                position = header.columns.index(name)
                fail = f"error('repbench-column-{number}')"
                column, stored_type = f"c{position}", types[position]
                value = converted(column, stored_type, kind, fail, header.delimiter == ";")
                form = time_form(column, stored_type, _in_own_zone(header, position) if kind == "time" else None)
                if usual := quickly_converted(column, stored_type, kind):
                    quick.append(f"{usual} AS quick{number}")
                    is_unusual = f"quick{number} IS NULL AND {column} IS NOT NULL"
                    value = f"CASE WHEN {is_unusual} THEN {value} ELSE quick{number} END"
                    form = f"CASE WHEN {is_unusual} THEN {form} END"
                if mark_forms and kind == "time":
                    forms.append(f"{form} AS {identifier(FORM_OF + name)}")
            else:
                value = f"NULL::{SQL_TYPES[kind]}"
            selected.append(f"{value} AS {identifier(name)}")
        yield f"SELECT {', '.join(selected + forms)} FROM (SELECT {', '.join(quick)} FROM {scan})"
    except duckdb.Error as error:
        raise _explained(error, header, wanted) from None
    finally:
        rewritten.unlink(missing_ok=True)


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


def blocks_of(db: duckdb.DuckDBPyConnection, select: str) -> Iterator[pl.DataFrame]:
    try:
        yield from map(pl.DataFrame, db.sql(select).to_arrow_reader(ROWS_PER_BLOCK))
    except OSError as error:
        # This is how Arrow passes on DuckDB's error, which `typed_rows` must see to keep its rows out of the log.
        raise duckdb.Error(str(error)) from None


def read_small_table(
    path: Path, scratch: Path, columns: Mapping[str, Kind], encoding: str = UTF8, mark_forms: bool = False
) -> pa.Table:
    with connect() as db, typed_rows(db, path, scratch, columns, None, mark_forms, encoding) as rows:
        return db.sql(rows).to_arrow_table()


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _in_own_zone(header: Header, position: int) -> str | None:
    """DuckDB drops the zone that a parquet column names."""
    zone = getattr(pq.read_schema(header.path).field(position).type, "tz", None) if header.is_parquet else None
    if zone in (None, "UTC"):
        return None
    if zone[0] in "+-":
        return f"(c{position}::TIMESTAMP {zone[0]} {literal(zone[1:] + ':00')}::INTERVAL)"
    return f"timezone({literal(zone)}, c{position})"


def _parquet_scan(header: Header) -> str:
    names = ", ".join(f"c{position}" for position in range(len(header.columns)))
    # Without can_have_nan, DuckDB trusts column statistics that leave NaN out.
    options = "hive_partitioning = false, can_have_nan = true"
    return f"read_parquet({file_literal(header.path)}, {options}) AS source({names})"


def _csv_scan(db: duckdb.DuckDBPyConnection, header: Header, rewritten: Path) -> str:
    path, has_a_row_per_line = readable(header.path, rewritten, header.lines_above, header.encoding)
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(header.columns)))
    scan = (
        f"read_csv({file_literal(path)}, columns = {{{columns}}}, delim = {literal(header.delimiter)}, "
        f"skip = {header.lines_above}, compression = '{'gzip' if is_gzipped(path) else 'none'}', header = true, "
        f"max_line_size = {limits.ROW_BYTES}, parallel = {has_a_row_per_line}, "
        """quote = '"', escape = '"', auto_detect = false, strict_mode = true, hive_partitioning = false)"""
    )
    # On one thread, DuckDB takes a quote that is left open for the end of the file, and says nothing.
    if not has_a_row_per_line and db.sql(f"SELECT count(*) FROM {scan}").fetchall() != [(count_rows(path, header),)]:
        raise RepbenchError(
            f"{header.path}: a quote is left open. The file is truncated or was edited. Download or export it again."
        )
    return scan


def _explained(error: duckdb.Error, header: Header, wanted: Mapping[str, Kind]) -> Exception:
    path, first_line = header.path, str(error).partition("\n")[0]
    if match := re.search(r"repbench-column-(\d+)", first_line):
        name, kind = list(wanted.items())[int(match[1])]
        return RepbenchError(f"{path}: the column {name} holds a value that is not {EXPECTED[kind]}.")
    if re.search("Maximum line size|maximum line size", str(error)):
        return row_too_long(path)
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
    return damaged(path)
