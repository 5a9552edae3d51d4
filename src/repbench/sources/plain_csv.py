"""Read a CSV in its plainest form quickly: Arrow splits it, and a repeated text is converted once.

Anything else raises `NotPlainError`, and is left for `tables.typed_rows` to read or to explain.
"""

import codecs
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from repbench import limits
from repbench.sources.conversions import SQL_TYPES, WITH_ZONE, Kind, converted, quickly_converted
from repbench.sources.headers import Header, open_bytes
from repbench.sources.tables import connect, identifier

BLOCK_BYTES = 1 << 24
NEWLINE, RETURN, QUOTE = b'\n\r"'
# Arrow would count a line of blanks as a row, and would drop a byte order mark that opens a block.
ODD_LINE_STARTS = list(b" \t" + codecs.BOM_UTF8[:1])


class NotPlainError(Exception):
    pass


def typed_blocks(header: Header, wanted: Mapping[str, Kind], threads: int) -> Iterator[pl.DataFrame]:
    """The rows that `typed_rows` gives with `mark_zones`."""
    if header.is_parquet or header.lines_above:
        raise NotPlainError
    begun = deque[Future[pl.DataFrame]]()
    # On one thread, a query keeps the order of its rows.
    with connect(threads=1) as db, ThreadPoolExecutor(threads) as pool:
        for block in _blocks(header):
            begun.append(pool.submit(_typed, db.cursor(), block, header, wanted))
            if len(begun) > threads:
                yield begun.popleft().result()
        yield from (each.result() for each in begun)


def _blocks(header: Header) -> Iterator[bytes]:
    with open_bytes(header.path) as file:
        _require_plain(file.readline(limits.ROW_BYTES).removeprefix(codecs.BOM_UTF8), header.delimiter)
        while block := file.read(BLOCK_BYTES) + file.readline(limits.ROW_BYTES):
            yield block


def _require_plain(lines: bytes, delimiter: str) -> None:
    """UTF-8 with one short row on each line, and with quotes only around whole fields."""
    codes = np.frombuffer(lines, np.uint8)

    def places_of(byte: int) -> NDArray[np.intp]:
        return np.flatnonzero(codes == byte) if byte in lines else np.empty(0, np.intp)

    def at(places: NDArray[np.intp]) -> NDArray[np.uint8]:
        return np.where((places >= 0) & (places < len(codes)), codes.take(places, mode="clip"), NEWLINE)

    ends, quotes = np.append(places_of(NEWLINE), len(codes)), places_of(QUOTE)
    beside_quotes = at(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]))
    if (
        not _is_utf8(lines)
        or np.diff(ends, prepend=0).max() >= limits.ROW_BYTES // 2
        or np.isin(at(np.append(ends + 1, 0)), ODD_LINE_STARTS).any()
        or (at(places_of(RETURN) + 1) != NEWLINE).any()
        or (np.searchsorted(quotes, ends) % 2).any()
        or not np.isin(beside_quotes, [ord(delimiter), NEWLINE, RETURN, QUOTE]).all()
    ):
        raise NotPlainError


def _is_utf8(text: bytes) -> bool:
    """Unlike `bytes.decode`, this copies nothing and lets other threads run."""
    buffers = [None, pa.py_buffer(np.array([0, len(text)], np.int64)), pa.py_buffer(text)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _typed(db: duckdb.DuckDBPyConnection, block: bytes, header: Header, wanted: Mapping[str, Kind]) -> pl.DataFrame:
    _require_plain(block, header.delimiter)
    try:
        columns = _split(block, header, [name for name in wanted if name in header.columns])
        texts = (pl.Series(name, column.dictionary).to_frame() for name, column in columns.items())
        db.register("texts", pl.concat(texts, how="horizontal_extend").to_arrow())
        selected = (
            f"{_value(name, kind) if name in columns else 'NULL'}::{SQL_TYPES[kind]} AS {identifier(name)}"
            for name, kind in wanted.items()
        )
        values = pl.DataFrame(db.sql(f"SELECT {', '.join(selected)} FROM texts").to_arrow_table())
    except (pa.ArrowInvalid, duckdb.Error):
        raise NotPlainError from None
    rows = pl.DataFrame(values[name].gather(pl.Series(column.indices)) for name, column in columns.items())
    absent = (pl.lit(None, values.schema[name]).alias(name) for name in wanted if name not in columns)
    zones = (pl.lit(None, pl.Boolean).alias(name + WITH_ZONE) for name in columns if wanted[name] == "time")
    return rows.with_columns(absent).select(*wanted, *zones)


def _value(name: str, kind: Kind) -> str:
    column, fail = identifier(name), "error('not plain')"
    if usual := quickly_converted(column, "VARCHAR", kind):
        return f"(CASE WHEN {column} != '' THEN coalesce({usual}, {fail}) END)"
    return f"({converted(column, 'VARCHAR', kind, fail, decimal_comma=False)})"


def _split(block: bytes, header: Header, names: list[str]) -> dict[str, pa.DictionaryArray]:
    every = [str(position) for position in range(len(header.columns))]
    chosen = [every[header.columns.index(name)] for name in names]
    types = dict.fromkeys(chosen, pa.dictionary(pa.int32(), pa.string()))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(column_names=every, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter),
        pyarrow.csv.ConvertOptions(include_columns=chosen, column_types=types, check_utf8=False),
    )
    return {name: column.combine_chunks() for name, column in zip(names, table.columns, strict=True)}
