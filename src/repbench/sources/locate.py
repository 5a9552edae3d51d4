"""Tell what kind of data a folder holds. This runs whenever the workflow is parsed, so it reads little."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from repbench.errors import RepbenchError
from repbench.sources.headers import damaged, read_header
from repbench.sources.mimic_tables import checked_tables, present_tables

SYNTHETIC = "synthetic"
# Each comes to a few million events.
COMPRESSED_BYTES_PER_SHARD = 60e6
PLAIN_CSV_BYTES_PER_SHARD = 500e6
SYNTHETIC_PATIENTS_PER_SHARD = 20_000
SAMPLED_ROWS = 500_000


@dataclass(frozen=True)
class Source:
    kind: Literal["synthetic", "mimic", "meds"]
    name: str
    folder: Path | None = None
    files: tuple[Path, ...] = ()

    def shard_count(self, synthetic_patients: int) -> int:
        if self.kind == "synthetic":
            return math.ceil(synthetic_patients / SYNTHETIC_PATIENTS_PER_SHARD)
        load = sum(
            path.stat().st_size
            / (PLAIN_CSV_BYTES_PER_SHARD if path.suffix.lower() == ".csv" else COMPRESSED_BYTES_PER_SHARD)
            for path in self.files
        )
        return math.ceil(load)


def locate(folder: Path) -> Source:
    if not folder.is_dir():
        raise RepbenchError(f"data: {folder} is not a folder. Give a folder of raw MIMIC-IV or MEDS, or {SYNTHETIC}.")
    if shards := meds_shards(folder):
        return Source("meds", _dataset_name(folder), folder, (*shards, *folder.glob("metadata/subject_splits.parquet")))
    if present_tables(folder):
        return Source("mimic", folder.name, folder, tuple(checked_tables(folder).values()))
    raise RepbenchError(
        f"data: {folder} holds neither raw MIMIC-IV (hosp/ and icu/) nor MEDS (parquet files under data/). "
        "Give the folder that holds those."
    )


def meds_shards(folder: Path) -> list[Path]:
    data = folder / "data"
    files = (path for path in data.rglob("*") if path.suffix.lower() == ".parquet" and path.is_file())
    return sorted(path for path in files if not any(part[0] in "._" for part in path.relative_to(data).parts))


def meds_columns(folder: Path) -> set[str]:
    """The columns of any shard, once every shard is known to have the three that MEDS requires."""
    return {name for path in meds_shards(folder) for name in read_header(path, ("subject_id", "time", "code")).columns}


def sample_codes(folder: Path) -> set[str]:
    """The codes in the first rows of the dataset."""
    codes: set[str] = set()
    rows = 0
    for path in meds_shards(folder):
        try:
            with pq.ParquetFile(path) as file:
                column = next(name for name in file.schema_arrow.names if name.strip().lower() == "code")
                for batch in file.iter_batches(columns=[column]):
                    codes.update(batch[0].cast(pa.string()).unique().drop_null().to_pylist())
                    rows += len(batch)
                    if rows >= SAMPLED_ROWS:
                        return codes
        except (pa.ArrowException, OSError):
            raise damaged(path) from None
    return codes


def _dataset_name(folder: Path) -> str:
    """The folder's name, unless the data says that it is the simulator's."""
    path = folder / "metadata" / "dataset.json"
    if not path.exists():
        return folder.name
    try:
        description = json.loads(path.read_bytes())
    except ValueError:
        raise RepbenchError(f"{path} is not valid JSON. Correct it or remove it.") from None
    return SYNTHETIC if isinstance(description, dict) and description.get("dataset_name") == SYNTHETIC else folder.name
