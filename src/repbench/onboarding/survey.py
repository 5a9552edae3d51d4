"""Count the codes of an unknown MEDS dataset, and guess what its columns are."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from repbench.config import limits
from repbench.config.reporting import Reporting
from repbench.config.site import Columns
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.tables import connect, query_blocks, typed_rows
from repbench.sources.code_descriptions import read_descriptions
from repbench.sources.meds.files import REQUIRED, MedsFiles, metadata_table, too_many_codes_error
from repbench.sources.meds.rules import event_code

# Regular expressions for the usual names of each column.
COLUMN_NAMES = {
    "admission_id": r"hadm_id|(admission|hospitalization|encounter|visit|visit_occurrence|stay)_id",
    "onset_time": r"onset_time",
    "end_time": r"end|end_time",
    "unit": r"units?|valueuom|uom",
    "low": r"(ref|reference|normal)?_?(range)?_low(er)?",
    "high": r"(ref|reference|normal)?_?(range)?_(high|upper)",
}
# A code's family is its text up to the first separator, which it keeps.
FAMILY = r"^([^/:|]*[/:|]+|.*)"
MIN_PATIENTS = Reporting().min_count


@dataclass(frozen=True)
class Survey:
    files: MedsFiles
    columns: dict[str, str]  # Our name for a column, then the data's.
    codes: pl.DataFrame  # code, prefix, description, events, with_value, with_time, with_admission, patients


def survey(files: MedsFiles, site_columns: Columns | None = None) -> Survey:
    """Count the codes. Given the columns of a site that fits the data, they are spelled as at that site."""
    folder, encoding = files.folder, files.encoding
    columns = {
        ours: found[0]
        for ours, pattern in COLUMN_NAMES.items()
        if (found := sorted(name for name in files.columns if re.fullmatch(pattern, name)))
        and files.has_values_in(found[:1])
    }
    admission, spelling = columns.get("admission_id"), site_columns or Columns(unit=columns.get("unit"))
    optional: dict[str, Kind] = {name: "category" for name in (admission, spelling.unit, spelling.table) if name}
    optional["numeric_value"] = "number"
    counted: list[pl.DataFrame] = []
    with tempfile.TemporaryDirectory() as scratch, connect(temp_directory=scratch) as db:
        for header in files.headers:
            with typed_rows(db, header.path, Path(scratch), REQUIRED, optional, encoding=encoding) as rows:
                for block in query_blocks(db, f"FROM ({rows}) WHERE code IS NOT NULL"):
                    counted = [_summed([*counted, _counts(block, admission, spelling)])]
                    if len(counted[0]) > limits.DISTINCT_CODES:
                        raise too_many_codes_error(folder)
        descriptions = read_descriptions(metadata_table(folder, "codes"), Path(scratch), encoding)
    if not counted or counted[0].is_empty():
        raise RepbenchError(f"The shards of {folder} hold no event. Export the data again.")
    codes = counted[0].with_columns(
        prefix=pl.col("code").str.extract(FAMILY),
        description=pl.col("code_without_unit").replace_strict(descriptions, default=None, return_dtype=pl.String),
    )
    return Survey(files, columns, codes.drop("code_without_unit").sort("events", "code", descending=[True, False]))


def some_patients(ids: pl.Expr) -> pl.Expr:
    """The first `MIN_PATIENTS` distinct ids, which are enough to tell whether a code is common."""
    return ids.drop_nulls().unique().head(MIN_PATIENTS)


def is_common() -> pl.Expr:
    """Whether a code or a family has enough patients to be named. A rare one may be free text about a patient."""
    return pl.col("patients").list.len() >= MIN_PATIENTS


def _counts(rows: pl.DataFrame, admission: str | None, spelling: Columns) -> pl.DataFrame:
    codes, places = event_code(spelling).encode(rows)
    counts = rows.group_by(pl.Series("code number", places)).agg(
        code_without_unit=pl.col("code").first(),
        patients=some_patients(pl.col("subject_id")),
        events=pl.len(),
        with_value=pl.count("numeric_value"),
        with_time=pl.count("time"),
        with_admission=pl.count(admission) if admission else pl.lit(0),
    )
    return counts.select(
        codes.gather(counts["code number"]),
        "code_without_unit",
        "patients",
        pl.exclude("code number", "code_without_unit", "patients").cast(pl.Int64),
    )


def _summed(counts: list[pl.DataFrame]) -> pl.DataFrame:
    return (
        pl.concat(counts)
        .group_by("code")
        .agg(
            pl.col("code_without_unit").first(),
            some_patients(pl.col("patients").explode()),
            pl.exclude("code_without_unit", "patients").sum(),
        )
    )
