"""Find a table's columns and dialect without reading its rows."""

import codecs
import csv
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip, isal_zlib

from repbench.errors import RepbenchError

SUFFIXES = (".csv.gz", ".parquet", ".csv", ".tsv.gz", ".tsv")
DELIMITERS = ",;\t|"
HEADER_SEARCH_BYTES = 1 << 16
HEADER_SEARCH_LINES = 20
GZIP_MAGIC = b"\x1f\x8b"
# Its stub declares an instance, and it is a class.
NOT_INFLATABLE = cast(type[Exception], isal_zlib.error)


@dataclass(frozen=True)
class Header:
    path: Path
    columns: tuple[str, ...]
    delimiter: str = ","
    lines_above: int = 0

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() == ".parquet"


def damaged(path: Path) -> RepbenchError:
    return RepbenchError(f"{path} is truncated or corrupt. Download or export it again.")


def is_gzipped(path: Path) -> bool:
    """By content, since browsers unpack a download and keep its name."""
    with path.open("rb") as file:
        return file.read(2) == GZIP_MAGIC


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with igzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield file
    except (EOFError, NOT_INFLATABLE, igzip.BadGzipFile):
        raise damaged(path) from None
    except OSError as error:
        raise RepbenchError(f"{path} can't be read: {error.strerror}. Check the file and its permissions.") from None


def is_utf16(start: bytes) -> bool:
    return start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def read_header(path: Path, required: Collection[str]) -> Header:
    """Column names come back trimmed and in lower case."""
    if path.suffix.lower() == ".parquet":
        header = _parquet_header(path)
    else:
        header = max(_csv_candidates(path), key=lambda found: len(set(required) & set(found.columns)))
    # The columns found are never quoted: in a file without a header they are a patient's row.
    if missing := [name for name in required if name not in header.columns]:
        raise RepbenchError(f"{path} has no column {', '.join(missing)}. Export the table again with all its columns.")
    if repeated := [name for name in required if header.columns.count(name) > 1]:
        raise RepbenchError(f"{path} has the column {', '.join(repeated)} more than once. Keep one.")
    return header


def read_any_header(path: Path, layouts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The first of these sets of columns that the table has."""
    for columns in layouts:
        with suppress(RepbenchError):
            read_header(path, columns)
            return columns
    read_header(path, layouts[0])
    return layouts[0]


def estimated_rows(path: Path) -> float:
    """From a parquet file's footer, or from the start of a CSV. A damaged file is left for its reader to report."""
    with suppress(pa.ArrowException, OSError, NOT_INFLATABLE):
        if Header(path, ()).is_parquet:
            return pq.read_metadata(path).num_rows
        with path.open("rb") as file:
            start = file.read(HEADER_SEARCH_BYTES)
        text, unread = (b"", start) if start.startswith(GZIP_MAGIC) else (start, b"")
        while unread.startswith(GZIP_MAGIC):
            member = isal_zlib.decompressobj(16 + isal_zlib.MAX_WBITS)
            text, unread = text + member.decompress(unread), member.unused_data
        return max(text.count(b"\n"), text.count(b"\r")) * path.stat().st_size / max(1, len(start))
    return 0


def _parquet_header(path: Path) -> Header:
    try:
        with pq.ParquetFile(path) as file:
            return Header(path, tuple(name.strip().lower() for name in file.schema_arrow.names))
    except PermissionError:
        raise RepbenchError(f"{path} can't be read. Check its permissions.") from None
    except (pa.ArrowException, OSError):
        raise damaged(path) from None


def _csv_candidates(path: Path) -> Iterator[Header]:
    """Each way to read one of the first lines as the header."""
    with open_bytes(path) as file:
        start = file.read(HEADER_SEARCH_BYTES)
    text = start.decode("utf-16" if is_utf16(start) else "utf-8-sig", errors="replace")
    if not text.strip():
        raise RepbenchError(f"{path} is empty. Download or export it again.")
    for number, line in enumerate(io.StringIO(text, newline=None).readlines()[:HEADER_SEARCH_LINES]):
        for delimiter in DELIMITERS:
            names = next(csv.reader([line.replace("\0", "")], delimiter=delimiter, skipinitialspace=True), [])
            yield Header(path, tuple(name.strip().lower() for name in names), delimiter, number)
