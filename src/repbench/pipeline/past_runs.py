"""Read the records that earlier runs left."""

from pathlib import Path
from typing import Any

from repbench.io import storage

RECORDS = "runs"


def record_paths(results: Path) -> list[Path]:
    """From the first run to the latest."""
    return sorted((results / RECORDS).glob("[0-9]*.json"))


def records_of(results: Path) -> list[dict[str, Any]]:
    return [storage.read_json(path, "run") for path in record_paths(results)]


def latest_record(results: Path) -> dict[str, Any] | None:
    paths = record_paths(results)
    return storage.read_json(paths[-1], "run") if paths else None
