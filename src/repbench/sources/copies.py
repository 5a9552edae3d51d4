"""Refuse a table that repeats another, since its rows would count twice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from repbench.errors import RepbenchError
from repbench.io.headers import read_header


def refuse_equal_files(digests: Mapping[Path, str], encoding: str) -> None:
    """Refuse two files with the same bytes, before any job starts. Tables without rows are not copies."""
    first_with: dict[str, Path] = {}
    for path, digest in digests.items():
        first = first_with.setdefault(digest, path)
        if first != path and read_header(path, ["subject_id"], encoding).has_rows:
            raise _copy_error(path, first)


class CopyDetector:
    """Finds a table whose patients all have the very same rows in one other, in whatever format and order."""

    def __init__(self) -> None:
        self._patient_counts: dict[Path, int] = {}
        # The tables in which a patient's rows have each hash.
        self._tables: dict[int, list[Path]] = {}

    def check_blocks(self, path: Path, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Pass the table's blocks on, and compare it with the earlier tables after the last."""
        sums = [pl.DataFrame(schema={"subject_id": pl.Int64, "hash": pl.UInt64})]
        for block in blocks:
            sums.append(_patient_hashes(block))
            yield block
        self._compare(path, pl.concat(sums).group_by("subject_id").sum())

    def check(self, path: Path, rows: pl.DataFrame) -> None:
        self._compare(path, _patient_hashes(rows))

    def _compare(self, path: Path, sums: pl.DataFrame) -> None:
        hashes = sums["hash"].to_list()
        shared_with = Counter(other for each in hashes for other in self._tables.get(each, ()))
        for other, shared in sorted(shared_with.items()):
            if shared == len(hashes):
                raise _copy_error(path, other)
            if shared == self._patient_counts[other]:
                raise _copy_error(other, path)
        self._patient_counts[path] = len(hashes)
        for each in hashes:
            self._tables.setdefault(each, []).append(path)


def _patient_hashes(rows: pl.DataFrame) -> pl.DataFrame:
    """A hash of each patient's rows. It is a sum, so their order makes no difference."""
    return rows.select("subject_id", hash=rows.hash_rows()).group_by("subject_id").sum()


def _copy_error(copy: Path, original: Path) -> RepbenchError:
    return RepbenchError(f"{copy} is a copy of rows in {original}, so they would count twice. Remove the copy.")
