"""Tell what kind of data a folder holds. This runs whenever the workflow is parsed, so it reads little."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.headers import SUFFIXES, MissingColumnError, encoding_of, estimated_rows
from repbench.sources.meds.files import MedsFiles, shard_files, shard_root, splits_table
from repbench.sources.mimic.tables import checked_tables, present_tables

SYNTHETIC = "synthetic"
DEMO = "mimic-iv-demo"
DEMO_FOLDER = f"results/download/{DEMO}"
ROWS_PER_SHARD = 5_000_000
SYNTHETIC_PATIENTS_PER_SHARD = 20_000


@dataclass(frozen=True)
class Source:
    kind: Literal["synthetic", "mimic", "meds"]
    name: str
    folder: Path | None = None
    files: tuple[Path, ...] = ()
    is_downloaded: bool = False
    encoding: str = UTF8  # Left at that where no file is text.

    def shard_count(self, synthetic_patients: int) -> int:
        if self.kind == "synthetic":
            return math.ceil(synthetic_patients / SYNTHETIC_PATIENTS_PER_SHARD)
        return max(1, math.ceil(self.estimated_rows / ROWS_PER_SHARD))

    @cached_property
    def estimated_rows(self) -> float:
        return sum(map(estimated_rows, self.files))


def locate(folder: Path, encoding: str = UTF8) -> Source:
    if not folder.is_dir():
        raise RepbenchError(
            f"data: {folder} is not a folder. Give a folder of raw MIMIC-IV or MEDS, {DEMO} or {SYNTHETIC}."
        )
    has_data_folder = shard_root(folder) != folder and bool(shard_files(folder))
    if not has_data_folder and present_tables(folder):
        return _source("mimic", folder_name(folder), folder, checked_tables(folder, encoding).values(), encoding)
    if not has_data_folder:
        _check_own_shards(folder, encoding)
    return _source("meds", _dataset_name(folder), folder, [*shard_files(folder), splits_table(folder)], encoding)


def _source(
    kind: Literal["mimic", "meds"], name: str, folder: Path, found: Iterable[Path | None], encoding: str
) -> Source:
    files = tuple(filter(None, found))
    return Source(kind, name, folder, files, encoding=encoding_of(files, encoding))


def _check_own_shards(folder: Path, encoding: str) -> None:
    """Without a data folder, the shards lie in the folder itself."""
    cause = ""
    try:
        if MedsFiles(folder, encoding).headers:
            return
    except RepbenchError as error:
        has_tables = any(path.name.lower().endswith(SUFFIXES) for path in folder.iterdir())
        if has_tables and not isinstance(error, MissingColumnError):
            raise
        cause = f" If it is meant as MEDS: {error}"
    raise RepbenchError(
        f"data: {folder} holds neither raw MIMIC-IV (hosp/ and icu/) nor MEDS (tables under data/ with the columns "
        f"subject_id, time and code). Give the folder that holds those.{cause}"
    )


def folder_name(folder: Path) -> str:
    """A folder that is named after a version takes its parent's name too.

    >>> folder_name(Path("/data/mimiciv/3.1")), folder_name(Path("/data/eicu-2.0"))
    ('mimiciv-3.1', 'eicu-2.0')
    """
    is_version = re.fullmatch(r"v?\d+(\.\d+)*", folder.name, re.IGNORECASE)
    return f"{folder.parent.name}-{folder.name}" if is_version and folder.parent.name else folder.name


def _dataset_name(folder: Path) -> str:
    """The folder's name, unless the data says that it is the simulator's."""
    path = folder / "metadata" / "dataset.json"
    if not path.exists():
        return folder_name(folder)
    try:
        description = json.loads(path.read_bytes())
    except ValueError:
        raise RepbenchError(f"{path} is not valid JSON. Correct it or remove it.") from None
    return (
        SYNTHETIC
        if isinstance(description, dict) and description.get("dataset_name") == SYNTHETIC
        else folder_name(folder)
    )
