"""Refuse a table that repeats another, since its rows would count twice."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from repbench.errors import RepbenchError
from repbench.io.headers import read_header


def refuse_equal_files(digests: Mapping[Path, str], encoding: str) -> None:
    """By the digests of their bytes, which are known before any job starts. Tables without rows are no copies."""
    first_with: dict[str, Path] = {}
    for path, digest in digests.items():
        first = first_with.setdefault(digest, path)
        if first != path and read_header(path, ["subject_id"], encoding).has_rows:
            raise _repeats(path, first)


class Copies:
    """Finds a table whose patients all have the very same rows in one other, in whatever format and order."""

    def __init__(self) -> None:
        self._patients: dict[Path, int] = {}
        # By the hash of all that one table holds of one patient.
        self._tables: dict[int, list[Path]] = {}

    def checked(self, path: Path, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Pass the blocks on, and judge the table after the last."""
        sums = [pl.DataFrame(schema={"subject_id": pl.Int64, "hash": pl.UInt64})]
        for block in blocks:
            sums.append(_sums(block))
            yield block
        self._judge(path, pl.concat(sums).group_by("subject_id").sum())

    def check(self, path: Path, rows: pl.DataFrame) -> None:
        self._judge(path, _sums(rows))

    def _judge(self, path: Path, sums: pl.DataFrame) -> None:
        hashes = sums["hash"].to_list()
        shared_with = Counter(other for each in hashes for other in self._tables.get(each, ()))
        for other, shared in sorted(shared_with.items()):
            if shared in (len(hashes), self._patients[other]):
                raise _repeats(path, other) if shared == len(hashes) else _repeats(other, path)
        self._patients[path] = len(hashes)
        for each in hashes:
            self._tables.setdefault(each, []).append(path)


def _sums(rows: pl.DataFrame) -> pl.DataFrame:
    """A sum of hashes, which wraps around, doesn't depend on the order of the rows."""
    return rows.select("subject_id", hash=rows.hash_rows()).group_by("subject_id").sum()


def _repeats(copy: Path, original: Path) -> RepbenchError:
    return RepbenchError(f"{copy} is a copy of rows in {original}, so they would count twice. Remove the copy.")
