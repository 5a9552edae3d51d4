"""Read the records that earlier runs left."""

from pathlib import Path
from typing import Any

from repbench import storage

RECORDS = "runs"


def records_of(results: Path) -> list[dict[str, Any]]:
    """From the first run to the latest."""
    return [storage.read_json(path, "run") for path in sorted((results / RECORDS).glob("[0-9]*.json"))]


def latest_record(results: Path) -> dict[str, Any] | None:
    return next(reversed(records_of(results)), None)
