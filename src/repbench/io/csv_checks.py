"""Check a CSV file for what DuckDB would refuse or silently misread, and make a clean copy where that helps."""

import codecs
import csv
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from repbench.config import limits
from repbench.config.encoding import UTF8, decoding
from repbench.errors import RepbenchError
from repbench.io.headers import HEADER_SEARCH_BYTES, Header, open_bytes, open_text

CHUNK_BYTES = 1 << 22
LINE_OF_SPACES = r"\n[ \t]+(?=\r?\n|\Z)"
MAYBE_THOUSANDS = r"\s*[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*"


class CheckedCsv(NamedTuple):
    """A CSV file in UTF-8 that DuckDB can read."""

    path: Path
    # If so, DuckDB's threads, which start in the middle of the file, can take part of a field for a row.
    has_multiline_fields: bool


def checked_csv(path: Path, copy: Path, lines_above: int = 0, encoding: str = UTF8) -> CheckedCsv:
    """The file itself if DuckDB can read it as it is, or else a clean copy at `copy`."""
    with open_bytes(path) as file:
        has_quoted_title = any(b'"' in line for line in file.read(HEADER_SEARCH_BYTES).splitlines()[:lines_above])
    if encoding == UTF8 and not has_quoted_title:
        has_odd_lines, has_multiline_fields = _scan_lines(path)
        if not has_odd_lines:
            return CheckedCsv(path, has_multiline_fields)
    _write_clean_copy(path, encoding, copy, lines_above)
    _, has_multiline_fields = _scan_lines(copy)
    return CheckedCsv(copy, has_multiline_fields)


def count_rows(path: Path, header: Header) -> int:
    """The rows that Python's parser finds in a checked file. A row with a quote left open counts."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    with open_text(path, UTF8, newline="") as file:
        lines = islice(file, header.lines_above + 1, None)
        try:
            return sum(map(bool, csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)))
        except csv.Error:
            raise row_too_long_error(header.path) from None


def refuse_ambiguous_numbers(db: duckdb.DuckDBPyConnection, scan: str, columns: Mapping[str, str], path: Path) -> None:
    """Refuse a number like 12.000 in a file with semicolons, unless the file shows which mark is the decimal one.

    `columns` gives the SQL of each column of numbers, by name.
    """
    point, comma = (MAYBE_THOUSANDS.format(mark=mark) for mark in ".,")
    tests = [
        f"{{'unclear_point': bool_or(regexp_full_match({sql}, '{point}')), "
        f"'unclear_comma': bool_or(regexp_full_match({sql}, '{comma}')), "
        f"'point': bool_or(contains({sql}, '.') AND NOT regexp_full_match({sql}, '{point}')), "
        f"'comma': bool_or(contains({sql}, ','))}}"
        for sql in columns.values()
    ]
    (found,) = db.execute(f"SELECT {', '.join(tests)} FROM {scan}").fetchall()
    has_point, has_comma = (any(column[mark] for column in found) for mark in ("point", "comma"))
    for name, column in zip(columns, found, strict=True):
        if (column["unclear_point"] and (has_comma or not has_point)) or (column["unclear_comma"] and has_point):
            raise RepbenchError(
                f"{path}: the column {name} holds a number that is ambiguous, since a point or a comma before three "
                "digits may mark decimals or thousands. Save the file with commas between fields, decimal points and "
                "no grouping."
            )


def row_too_long_error(path: Path) -> RepbenchError:
    return RepbenchError(
        f"{path} has a row over the limit of {limits.ROW_BYTES:,} bytes. Look for a quote left open, or shorten it."
    )


def _scan_lines(path: Path) -> tuple[bool, bool]:
    """Whether the file has mixed line ends or lines of spaces, and whether a quoted field spans lines.

    Reading to the end also checks the encoding, and gzip's checksum, which DuckDB ignores.
    """
    decoder = codecs.getincrementaldecoder("utf-8")()
    returns = newlines = quotes = 0
    has_line_of_spaces = has_multiline_fields = False
    with open_bytes(path) as file, decoding(path, UTF8):
        last_byte = b""
        while chunk := file.read(CHUNK_BYTES):
            if len(chunk) == CHUNK_BYTES and b"\n" not in chunk and b"\r" not in chunk:
                raise row_too_long_error(path)
            if not (last_byte.isascii() and chunk.isascii()):
                decoder.decode(chunk)
            # NumPy is many times faster at this than a pattern or bytes.count.
            codes = np.frombuffer(chunk, np.uint8)
            line_ends = np.flatnonzero(codes == ord("\n"))
            if np.isin(codes.take(np.append(line_ends + 1, 0), mode="clip"), list(b" \t")).any():
                has_line_of_spaces |= re.search(LINE_OF_SPACES.encode(), last_byte + chunk) is not None
            if quotes % 2 or b'"' in chunk:
                quote_positions = np.flatnonzero(codes == ord('"'))
                has_multiline_fields |= bool(((quotes + np.searchsorted(quote_positions, line_ends)) % 2).any())
                quotes += len(quote_positions)
            returns += int(np.count_nonzero(codes == ord("\r"))) if b"\r" in chunk else 0
            newlines += len(line_ends)
            last_byte = chunk[-1:]
        decoder.decode(b"", final=True)
    return returns not in (0, newlines) or has_line_of_spaces, has_multiline_fields


def _write_clean_copy(path: Path, encoding: str, target: Path, lines_above: int) -> None:
    """Copy as UTF-8, with one kind of line end, and with nothing on blank lines or above the header."""
    with open_text(path, encoding) as text, target.open("wb") as copy:
        # A quote in a title would make DuckDB skip rows along with it.
        copy.write(b"\n" * len(list(islice(text, lines_above))))
        while chunk := text.read(CHUNK_BYTES) + text.readline(limits.ROW_BYTES):
            copy.write(re.sub(LINE_OF_SPACES, "\n", "\n" + chunk)[1:].encode())
