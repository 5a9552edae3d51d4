"""Check a CSV file from end to end, and copy it if it is in a form that DuckDB would refuse."""

import codecs
import csv
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from repbench.config import limits
from repbench.config.encoding import UTF8, decoding
from repbench.errors import RepbenchError
from repbench.io.headers import HEADER_SEARCH_BYTES, Header, open_bytes, open_text

CHUNK_BYTES = 1 << 22
LINE_OF_SPACES = r"\n[ \t]+(?=\r?\n|\Z)"


class Readable(NamedTuple):
    path: Path
    # If not, DuckDB's threads, which start in the middle of the file, can take part of a field for a row.
    has_a_row_per_line: bool


class _Form(NamedTuple):
    needs_copy: bool
    has_a_row_per_line: bool = False


def readable(path: Path, spare: Path, lines_above: int = 0, encoding: str = UTF8) -> Readable:
    """The file itself, or a copy at `spare`."""
    needs_copy, has_a_row_per_line = _form_of(path) if encoding == UTF8 else _Form(needs_copy=True)
    with open_bytes(path) as file:
        has_quoted_title = any(b'"' in line for line in file.read(HEADER_SEARCH_BYTES).splitlines()[:lines_above])
    if not (needs_copy or has_quoted_title):
        return Readable(path, has_a_row_per_line)
    _rewrite(path, encoding, spare, lines_above)
    return Readable(spare, _form_of(spare).has_a_row_per_line)


def count_rows(path: Path, header: Header) -> int:
    """As Python's own parser finds them in a file that `readable` gave. A row with a quote left open counts."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_BYTES))
    with open_text(path, UTF8, newline="") as file:
        lines = islice(file, header.lines_above + 1, None)
        try:
            return sum(map(bool, csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)))
        except csv.Error:
            raise row_too_long(header.path) from None


def _form_of(path: Path) -> _Form:
    """Reading to the end checks gzip's checksum, which DuckDB does not."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    returns = newlines = quotes = 0
    has_line_of_spaces = has_quoted_line_end = False
    with open_bytes(path) as file, decoding(path, UTF8):
        chunk, before = file.read(CHUNK_BYTES), b""
        while chunk:
            if len(chunk) == CHUNK_BYTES and b"\n" not in chunk and b"\r" not in chunk:
                raise row_too_long(path)
            if not (before.isascii() and chunk.isascii()):
                decoder.decode(chunk)
            # NumPy is many times faster at this than a pattern or bytes.count.
            codes = np.frombuffer(chunk, np.uint8)
            line_ends = np.flatnonzero(codes == ord("\n"))
            if np.isin(codes.take(np.append(line_ends + 1, 0), mode="clip"), list(b" \t")).any():
                has_line_of_spaces |= re.search(LINE_OF_SPACES.encode(), before + chunk) is not None
            if quotes % 2 or b'"' in chunk:
                quote_places = np.flatnonzero(codes == ord('"'))
                has_quoted_line_end |= bool(((quotes + np.searchsorted(quote_places, line_ends)) % 2).any())
                quotes += len(quote_places)
            returns += int(np.count_nonzero(codes == ord("\r"))) if b"\r" in chunk else 0
            newlines += len(line_ends)
            chunk, before = file.read(CHUNK_BYTES), chunk[-1:]
        decoder.decode(b"", final=True)
    has_mixed_line_ends = returns not in (0, newlines)
    return _Form(has_mixed_line_ends or has_line_of_spaces, not has_quoted_line_end)


def _rewrite(path: Path, encoding: str, target: Path, lines_above: int) -> None:
    """Copy as UTF-8, with one kind of line end and nothing on blank lines or above the header."""
    with open_text(path, encoding) as text, target.open("wb") as copy:
        # A quote in a title would make DuckDB skip rows along with it.
        copy.write(b"\n" * len(list(islice(text, lines_above))))
        while chunk := text.read(CHUNK_BYTES) + text.readline(limits.ROW_BYTES):
            copy.write(re.sub(LINE_OF_SPACES, "\n", "\n" + chunk)[1:].encode())


def row_too_long(path: Path) -> RepbenchError:
    return RepbenchError(
        f"{path} has a row over the limit of {limits.ROW_BYTES:,} bytes. Look for a quote left open, or shorten it."
    )
