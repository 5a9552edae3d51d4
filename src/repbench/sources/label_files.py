"""Read a user's labels in the MEDS label schema."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.headers import read_header
from repbench.io.tables import read_small_table
from repbench.sources.clock import Clock
from repbench.sources.copies import CopyDetector
from repbench.sources.meds.files import shard_files

KEYS: dict[str, Kind] = {"subject_id": "key", "prediction_time": "time"}


def label_files(path: Path, column: str, encoding: str = UTF8) -> list[Path]:
    """The file, or the tables in the folder, once each is known to have its columns."""
    files = shard_files(path) if path.is_dir() else [path]
    if not path.exists() or not files:
        raise RepbenchError(f"{path} is neither a label file nor a folder of them. Correct the outcome's file.")
    for file in files:
        if column not in read_header(file, KEYS, encoding).columns:
            raise _no_values(file, column)
    return files


def read_labels(
    files: Sequence[Path], column: str, scratch_parent: Path, clock: Clock, encoding: str = UTF8
) -> pl.DataFrame:
    """The subject_id, time and value of each label in the files. `clock` is that of the events."""
    kind: Kind = "flag" if column == "boolean_value" else "precise_number"
    rows = _read_rows(files, {column: kind}, scratch_parent, clock, encoding)
    labels = rows.select("subject_id", "time", value=pl.col(column).cast(pl.Float64))
    if not labels["value"].count():
        raise _no_values(files[0], column)
    return labels


def read_prediction_times(path: Path, scratch_parent: Path, clock: Clock, encoding: str = UTF8) -> pl.DataFrame:
    """The subject_id and time of each row of a file, or of a folder of them. It needs no labels."""
    files = shard_files(path) if path.is_dir() else [path]
    if not path.exists() or not files:
        raise RepbenchError(f"{path} is neither a file of prediction times nor a folder of them. Correct the path.")
    for file in files:
        read_header(file, KEYS, encoding)
    return _read_rows(files, {}, scratch_parent, clock, encoding)


def _read_rows(
    files: Sequence[Path], values: dict[str, Kind], scratch_parent: Path, clock: Clock, encoding: str
) -> pl.DataFrame:
    tables, copies = list[pl.DataFrame](), CopyDetector()
    with tempfile.TemporaryDirectory(dir=scratch_parent) as scratch:
        for file in files:
            rows = pl.DataFrame(read_small_table(file, Path(scratch), KEYS | values, encoding, mark_forms=True))
            tables.append(clock.in_utc(rows, file, are_predictions=True))
            copies.check(file, tables[-1])
    return pl.concat(tables).select("subject_id", *values, time="prediction_time")


def _no_values(path: Path, column: str) -> RepbenchError:
    return RepbenchError(
        f"{path} has no labels in {column}. Set the outcome's column to the one that holds them: "
        "boolean_value, integer_value or float_value."
    )
