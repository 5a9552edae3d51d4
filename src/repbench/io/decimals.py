"""Where the delimiter is a semicolon, a point or a comma may mark either decimals or thousands."""

from collections.abc import Mapping
from pathlib import Path

import duckdb

from repbench.errors import RepbenchError

GROUPED = r"\s*[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*"


def refuse_ambiguous_numbers(db: duckdb.DuckDBPyConnection, scan: str, columns: Mapping[str, str], path: Path) -> None:
    """`columns` gives each name its SQL. 12.000 is twelve only if the file shows that its points are decimal."""
    point, comma = (GROUPED.format(mark=mark) for mark in ".,")
    tests = [
        f"{{'grouped_point': bool_or(regexp_full_match({sql}, '{point}')), "
        f"'grouped_comma': bool_or(regexp_full_match({sql}, '{comma}')), "
        f"'point': bool_or(contains({sql}, '.') AND NOT regexp_full_match({sql}, '{point}')), "
        f"'comma': bool_or(contains({sql}, ','))}}"
        for sql in columns.values()
    ]
    (found,) = db.execute(f"SELECT {', '.join(tests)} FROM {scan}").fetchall()
    has_point, has_comma = (any(each[mark] for each in found) for mark in ("point", "comma"))
    for name, own in zip(columns, found, strict=True):
        if (own["grouped_point"] and (has_comma or not has_point)) or (own["grouped_comma"] and has_point):
            raise RepbenchError(
                f"{path}: the column {name} holds a number that is ambiguous, since a point or a comma before three "
                "digits may mark decimals or thousands. Save the file with commas between fields, decimal points and "
                "no grouping."
            )
