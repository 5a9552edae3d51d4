"""Find the files of a MEDS dataset, and look at their codes without reading further than is needed."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from repbench.config import limits
from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.headers import (
    SUFFIXES,
    Header,
    corrupt_file_error,
    is_parquet,
    open_text,
    read_header,
)

REQUIRED: dict[str, Kind] = {"subject_id": "key", "time": "time", "code": "text"}
NOT_DATA = re.compile(
    r"^(readme|licen[sc]e|sha256sums)|\.(md|json|ya?ml|html|log|crc|lock|done|ini|db)$", re.IGNORECASE
)
ROWS_PER_BATCH = 500_000


def shard_root(folder: Path) -> Path:
    """The folder that holds the shards."""
    return folder / "data" if (folder / "data").is_dir() else folder


def shard_files(folder: Path) -> list[Path]:
    """The tables at any depth, less hidden files and the markers that Spark leaves."""

    def under(parent: Path) -> Iterator[Path]:
        for path in sorted(parent.iterdir()):
            if path.name[0] in "._" or path == folder / "metadata":
                continue
            if path.is_dir():
                yield from under(path)
            elif path.name.lower().endswith(SUFFIXES):
                yield path
            elif not NOT_DATA.search(path.name):
                raise RepbenchError(
                    f"{path} lies among the tables and is not named like one, so its rows would be missed. "
                    f"Give it one of the endings {', '.join(SUFFIXES)}, or move it away."
                )

    return list(under(shard_root(folder)))


def metadata_table(folder: Path, name: str) -> Path | None:
    return next((path for suffix in SUFFIXES if (path := folder / "metadata" / f"{name}{suffix}").is_file()), None)


def splits_table(folder: Path) -> Path | None:
    """The table of splits, if there is one. MEDS 0.3 calls it patient_splits."""
    return metadata_table(folder, "subject_splits") or metadata_table(folder, "patient_splits")


def too_many_codes_error(where: object) -> RepbenchError:
    return RepbenchError(
        f"{where} has over the limit of {limits.DISTINCT_CODES:,} distinct codes. "
        "Codes probably hold values, ids or free text: move those to other columns."
    )


class MedsFiles:
    """The shards' headers, and their codes, which are read a batch at a time as they are asked for."""

    def __init__(self, folder: Path, encoding: str = UTF8) -> None:
        self.folder, self.encoding = folder, encoding
        self.headers = [
            read_header(path, REQUIRED, encoding) for path in shard_files(folder) if not _is_empty_parquet(path)
        ]
        self.columns = {name for header in self.headers for name in header.columns}
        self._codes: Counter[str] = Counter()
        self._unread = self._batches(["code"])

    def has_code(self, test: Callable[[str], bool]) -> bool:
        """Whether any code passes the test. Reading stops at the first that does."""
        tested: set[str] = set()
        while not any(map(test, self._codes.keys() - tested)):
            tested = set(self._codes)
            if not self._read_next_codes():
                return False
        return True

    def code_counts(self) -> Counter[str]:
        """How many rows each code has."""
        while self._read_next_codes():
            pass
        return self._codes

    def has_values_in(self, columns: Sequence[str]) -> bool:
        """Whether any row has something in all these columns."""
        blank = ("", "nan", "na", "null", "none")
        for batch in self._batches([name.lower() for name in columns]):
            distinct = batch.drop_null().group_by(batch.column_names).aggregate([]).to_pylist()
            if any(all(cell.strip().lower() not in blank for cell in row.values()) for row in distinct):
                return True
        return False

    def _read_next_codes(self) -> bool:
        """Read one more batch, and return whether there was one."""
        batch = next(self._unread, None)
        if batch is None:
            return False
        for found in batch[0].drop_null().value_counts().to_pylist():
            self._codes[found["values"].strip()] += found["counts"]
        if len(self._codes) > limits.DISTINCT_CODES:
            raise too_many_codes_error(self.folder)
        return True

    def _batches(self, columns: list[str]) -> Iterator[pa.Table]:
        """These columns as text, from each shard that has them."""
        for header in self.headers:
            if set(columns) <= set(header.columns):
                positions = [header.columns.index(name) for name in columns]
                yield from (_parquet_batches if header.is_parquet else _csv_batches)(header, positions)


def _is_empty_parquet(path: Path) -> bool:
    """Some tools write an empty shard without its columns."""
    return is_parquet(path) and not read_header(path, ()).has_rows


def _parquet_batches(header: Header, positions: list[int]) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(header.path) as file:
            names = [file.schema_arrow.names[position] for position in positions]
            for batch in file.iter_batches(ROWS_PER_BATCH, columns=names):
                yield pa.table({name: batch[name].cast(pa.string()) for name in names})
    except (pa.ArrowException, OSError):
        raise corrupt_file_error(header.path) from None


def _csv_batches(header: Header, positions: list[int]) -> Iterator[pa.Table]:
    """Read these columns leniently. What is wrong with a file is reported when it is ingested."""
    csv.field_size_limit(limits.ROW_BYTES)
    with open_text(header.path, header.encoding) as text:
        lines = iter(lambda: text.readline(limits.ROW_BYTES), "")
        rows = csv.reader(islice(lines, header.lines_above + 1, None), delimiter=header.delimiter)
        try:
            while batch := list(islice((row for row in rows if len(row) > max(positions)), ROWS_PER_BATCH)):
                yield pa.table({str(position): [row[position] for row in batch] for position in positions})
        except csv.Error:
            return
