"""Name the parts of the MEDS dataset that every source is turned into, and read them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from repbench.errors import RepbenchError
from repbench.io import storage
from repbench.io.frames import read_frame

# As in the meds package, which every job would otherwise take a tenth of a second to import.
TRAIN = "train"
SPLITS = (TRAIN, "tuning", "held_out")
DATA_FOLDER, DESCRIPTION_FILE = "data", "metadata/dataset.json"
CODES_FILE, SPLITS_FILE = "metadata/codes.parquet", "metadata/subject_splits.parquet"

# `time` is when an event became known, `onset_time` when it began.
COLUMNS: dict[str, pl.DataType] = {
    "subject_id": pl.Int64(),
    "time": pl.Datetime("us"),
    "code": pl.String(),
    "numeric_value": pl.Float32(),
    "hadm_id": pl.Int64(),
    "onset_time": pl.Datetime("us"),
    "ref_range_lower": pl.Float32(),
    "ref_range_upper": pl.Float32(),
}
HAS_IDS, IS_DATE = "has_admission_id", "midnight_is_date"
SHORT_NAMES = {"hadm_id": "source_id", "numeric_value": "value", "ref_range_lower": "low", "ref_range_upper": "high"}
ROWS_PER_BLOCK = 1_000_000


def shard_path(folder: Path, shard: int) -> Path:
    return folder / DATA_FOLDER / f"{shard}.parquet"


def read_description(folder: Path) -> dict[str, Any]:
    return storage.read_json(folder / DESCRIPTION_FILE, "meds")


def read_any_description(folder: Path) -> dict[str, Any]:
    """The dataset.json of a MEDS folder that any tool wrote. It need not have one."""
    path = folder / DESCRIPTION_FILE
    try:
        description = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        raise RepbenchError(f"{path} is not valid JSON. Correct it or remove it.") from None
    return description if isinstance(description, dict) else {}


def is_repbench_dataset(folder: Path) -> bool:
    """Whether repbench wrote this MEDS folder."""
    description = read_any_description(folder)
    return description.get("etl_name") == "repbench" and description.get("format") == "meds"


def read_codes(folder: Path) -> list[str]:
    return read_frame(folder / CODES_FILE, "meds")["code"].to_list()


def read_code_descriptions(folder: Path) -> dict[str, str]:
    return dict(read_frame(folder / CODES_FILE, "meds").select("code", "description").drop_nulls().rows())


def read_codes_with_ids(folder: Path) -> set[str]:
    """The codes of which any event has an admission id."""
    codes = read_frame(folder / CODES_FILE, "meds")
    # Version 1 of the format says it only of the whole dataset.
    has_ids = pl.col(HAS_IDS) if HAS_IDS in codes.columns else pl.lit(read_description(folder)["has_admission_ids"])
    return set(codes.filter(has_ids)["code"])


def read_date_codes(folder: Path) -> set[str]:
    """The codes whose midnight was taken for a date. Version 1 of the format has none."""
    codes = read_frame(folder / CODES_FILE, "meds")
    return set(codes.filter(IS_DATE)["code"]) if IS_DATE in codes.columns else set()


def read_splits(folder: Path) -> pl.DataFrame:
    return read_frame(folder / SPLITS_FILE, "meds")


def scan_shard(folder: Path, shard: int) -> pl.LazyFrame:
    """A shard's rows, with `SHORT_NAMES` for their columns."""
    rows = pl.scan_parquet(shard_path(folder, shard), glob=False, hive_partitioning=False)
    return rows.rename(SHORT_NAMES)


def patient_blocks(folder: Path, shard: int, codes: pl.Series) -> Iterator[pl.DataFrame]:
    """Yield the shard's rows in order, never splitting a patient, with each code as its index in `codes`."""
    known, other_columns = pl.Enum(codes), scan_shard(folder, shard).drop("code")
    unfinished, start = pl.DataFrame(), 0
    # Arrow can leave the codes as numbers, and Polars is quicker with the rest.
    with pq.ParquetFile(shard_path(folder, shard), read_dictionary=["code"]) as file:
        for batch in file.iter_batches(ROWS_PER_BLOCK, columns=["code"]):
            indices = pl.Series(batch["code"].dictionary).cast(known).to_physical().cast(pl.Int32)
            rows = other_columns.slice(start, len(batch)).collect()
            start += len(batch)
            rows = pl.concat([unfinished, rows.with_columns(code=indices.gather(pl.Series(batch["code"].indices)))])
            subjects, is_last = rows["subject_id"], start == file.metadata.num_rows
            finished = len(rows) if is_last else int(subjects.search_sorted(subjects[-1], side="left"))
            if finished:
                yield rows[:finished]
            unfinished = rows[finished:]


def with_meds_names(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.rename({short: name for name, short in SHORT_NAMES.items()})
