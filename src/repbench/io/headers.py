"""Find a table's columns and dialect without reading its rows."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip, isal_zlib

from repbench.config.encoding import UTF8, decoding
from repbench.errors import RepbenchError

SUFFIXES = (".csv.gz", ".parquet", ".csv", ".tsv.gz", ".tsv")
DELIMITERS = ",;\t|"
HEADER_SEARCH_BYTES = 1 << 16
HEADER_SEARCH_LINES = 20
GZIP_MAGIC = b"\x1f\x8b"
# The type stub declares an instance, but it is a class.
INFLATE_ERROR = cast(type[Exception], isal_zlib.error)


@dataclass(frozen=True)
class Header:
    """A table's column names and, for a CSV, how its text is laid out."""

    path: Path
    columns: tuple[str, ...]
    delimiter: str = ","
    lines_above: int = 0
    encoding: str = UTF8
    has_rows: bool = True

    @property
    def is_parquet(self) -> bool:
        return is_parquet(self.path)


class MissingColumnError(RepbenchError):
    """A table lacks a column that is required."""


def tables_in(folder: Path, *subfolders: str) -> dict[str, Path]:
    """The tables in the folder and in these subfolders, by name in lower case. The first of `SUFFIXES` wins."""
    parents = [path for path in sorted(folder.iterdir()) if path.name.lower() in subfolders and path.is_dir()]
    files = {path.name.lower(): path for parent in (folder, *parents) for path in parent.iterdir() if path.is_file()}
    return {name.removesuffix(end): files[name] for end in reversed(SUFFIXES) for name in files if name.endswith(end)}


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def corrupt_file_error(path: Path) -> RepbenchError:
    return RepbenchError(f"{path} is truncated or corrupt. Download or export it again.")


def relevant_encoding(tables: Iterable[Path], encoding: str) -> str:
    """The encoding that these tables depend on. For parquet that is none, so the setting never rereads them."""
    return UTF8 if all(map(is_parquet, tables)) else encoding


def is_gzipped(path: Path) -> bool:
    """Whether the content is gzip. Browsers unpack a download and keep its name."""
    with path.open("rb") as file:
        return file.read(2) == GZIP_MAGIC


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open a file that may be gzipped. A failure to read it becomes a clear error."""
    try:
        with igzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield file
    except (EOFError, INFLATE_ERROR, igzip.BadGzipFile):
        raise corrupt_file_error(path) from None
    except OSError as error:
        raise RepbenchError(f"{path} can't be read: {error.strerror}. Check the file and its permissions.") from None


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
    with open_bytes(path) as file, decoding(path, encoding) as codec:
        yield io.TextIOWrapper(io.BufferedReader(file), codec, newline=newline)


def read_header(path: Path, required: Collection[str], encoding: str = UTF8) -> Header:
    """Find the header that has the required columns. Names come back trimmed and in lower case."""
    if is_parquet(path):
        header = _parquet_header(path)
    else:
        header = max(_csv_candidates(path, encoding), key=lambda found: len(set(required) & set(found.columns)))
    # The columns found are never quoted: in a file without a header they are a patient's row.
    if missing := [name for name in required if name not in header.columns]:
        other_cause = "" if header.is_parquet else f" If it has them, its encoding is not {encoding}: set encoding."
        raise MissingColumnError(
            f"{path} has no column {', '.join(missing)}. Export the table again with all its columns.{other_cause}"
        )
    if repeated := [name for name in required if header.columns.count(name) > 1]:
        raise RepbenchError(f"{path} has the column {', '.join(repeated)} more than once. Keep one.")
    return header


def read_any_header(path: Path, layouts: Sequence[tuple[str, ...]], encoding: str) -> tuple[str, ...]:
    """The first of these sets of columns that the table has."""
    errors = []
    for columns in layouts:
        try:
            read_header(path, columns, encoding)
            return columns
        except MissingColumnError as error:
            errors.append(error)
    raise errors[0]


def estimated_rows(path: Path) -> float:
    """Estimate the rows from a parquet footer or the start of a CSV. A damaged file is left for its reader."""
    with suppress(pa.ArrowException, OSError, INFLATE_ERROR):
        if is_parquet(path):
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
            return Header(path, _standard_names(file.schema_arrow.names), has_rows=file.metadata.num_rows > 0)
    except PermissionError:
        raise RepbenchError(f"{path} can't be read. Check its permissions.") from None
    except (pa.ArrowException, OSError):
        raise corrupt_file_error(path) from None


def _csv_candidates(path: Path, encoding: str) -> Iterator[Header]:
    """Each way to read one of the first lines as the header."""
    with open_text(path, encoding) as file:
        text = file.read(HEADER_SEARCH_BYTES)
    if not text.strip():
        raise RepbenchError(f"{path} is empty. Download or export it again.")
    lines = text.rstrip().split("\n", HEADER_SEARCH_LINES)
    for number, line in enumerate(lines[:HEADER_SEARCH_LINES]):
        for delimiter in DELIMITERS:
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            yield Header(path, _standard_names(names), delimiter, number, encoding, has_rows=number + 1 < len(lines))


def _standard_names(given: Sequence[str]) -> tuple[str, ...]:
    """Trim and lower the names. MEDS 0.3, like many tables of notes, calls subject_id patient_id."""
    names = [name.strip().lower() for name in given]
    return tuple("subject_id" if name == "patient_id" and "subject_id" not in names else name for name in names)
