"""Count an unknown MEDS dataset's codes and columns."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from repbench import limits
from repbench.errors import RepbenchError
from repbench.sources.conversions import Kind
from repbench.sources.headers import read_header
from repbench.sources.meds_files import MedsFiles, metadata_table, too_many_codes
from repbench.sources.meds_folder import code_with_unit
from repbench.sources.tables import connect, identifier, read_small_table, typed_rows

COLUMN_NAMES = {
    "admission_id": r"hadm_id|(admission|hospitalization|encounter|visit|visit_occurrence|stay)_id",
    "onset_time": r"onset_time",
    "unit": r"units?|valueuom|uom",
    "low": r"(ref|reference|normal)?_?(range)?_low(er)?",
    "high": r"(ref|reference|normal)?_?(range)?_(high|upper)",
}
# A code's family is its text up to the first separator, which it keeps.
FAMILY = r"^([^/:|]*[/:|]+|.*)"


@dataclass(frozen=True)
class Survey:
    files: MedsFiles
    columns: dict[str, str]  # Our name for a column, then the data's.
    codes: pl.DataFrame  # code, prefix, description, events, with_value, with_time, with_admission


def survey(folder: Path) -> Survey:
    files = MedsFiles(folder)
    columns = {
        ours: found[0]
        for ours, pattern in COLUMN_NAMES.items()
        if (found := sorted(name for name in files.columns if re.fullmatch(pattern, name)))
        and files.has_values_in(found[:1])
    }
    admission, unit = columns.get("admission_id"), columns.get("unit")
    optional: dict[str, Kind] = {"numeric_value": "number", **{name: "category" for name in (admission, unit) if name}}
    counted = []
    with tempfile.TemporaryDirectory() as scratch, connect(temp_directory=scratch) as db:
        for header in files.headers:
            with typed_rows(db, header.path, Path(scratch), {"time": "time", "code": "text"}, optional) as rows:
                query = f"""SELECT {code_with_unit(unit)} AS code, any_value(code) AS bare, count(*) AS events,
                    count(numeric_value) AS with_value, count(time) AS with_time,
                    count({identifier(admission) if admission else "NULL"}) AS with_admission
                    FROM ({rows}) WHERE code IS NOT NULL GROUP BY 1 LIMIT {limits.DISTINCT_CODES + 1}"""
                counted.append(pl.DataFrame(db.sql(query).to_arrow_table()))
            counted = [pl.concat(counted).group_by("code").agg(pl.col("bare").first(), pl.exclude("bare").sum())]
            if len(counted[0]) > limits.DISTINCT_CODES:
                raise too_many_codes(folder)
        descriptions = _descriptions(folder, Path(scratch))
    if not counted or counted[0].is_empty():
        raise RepbenchError(f"The shards of {folder} hold no event. Export the data again.")
    codes = counted[0].with_columns(
        prefix=pl.col("code").str.extract(FAMILY),
        description=pl.col("bare").replace_strict(descriptions, default=None, return_dtype=pl.String),
    )
    return Survey(files, columns, codes.drop("bare").sort("events", "code", descending=[True, False]))


def _descriptions(folder: Path, scratch: Path) -> dict[str, str]:
    path = metadata_table(folder, "codes")
    if not path or "description" not in read_header(path, ["code"]).columns:
        return {}
    table = read_small_table(path, scratch, {"code": "text", "description": "text"})
    return dict(pl.DataFrame(table).drop_nulls().rows())
