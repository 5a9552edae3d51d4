"""Write and read the record that each run leaves in results/runs: its config, versions, commit and inputs."""

import json
import platform
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from repbench import __version__
from repbench.io import storage

RECORDS = "runs"


def record_paths(results: Path) -> list[Path]:
    """The records of a results folder, oldest first."""
    return sorted((results / RECORDS).glob("[0-9]*.json"))


def read_records(results: Path) -> list[dict[str, Any]]:
    return [storage.read_json(path, "run") for path in record_paths(results)]


def latest_record(results: Path) -> dict[str, Any] | None:
    paths = record_paths(results)
    return storage.read_json(paths[-1], "run") if paths else None


def begin_record(
    results: Path, data_name: str, description: Mapping[str, Any], jobs: Mapping[str, int], is_touch: bool
) -> Path:
    """Write the record of a run that is starting, and return its path. `jobs` counts the jobs to run, by rule."""
    now = datetime.now(UTC)
    path = results / RECORDS / f"{now:%Y%m%dT%H%M%S%fZ}.json"
    # Of two installed copies, Python imports the first.
    installed = {found.name.lower(): found.version for found in reversed(list(distributions())) if found.name}
    record = {
        "started": now.isoformat(timespec="seconds"),
        "ended": None,
        "succeeded": None,
        "only_touched": is_touch,
        "jobs": dict(jobs),
        **_commit(),
        "versions": {"python": platform.python_version(), **dict(sorted(installed.items())), "repbench": __version__},
        **description,
    }
    storage.write_json(record, path, "run", data_name)
    return path


def end_record(path: Path, succeeded: bool, outputs: Mapping[str, Any], downloads: Mapping[str, str]) -> None:
    """Add how the run ended, the provenance of its outputs, and the digests of the inputs that it downloaded."""
    record = storage.read_json(path, "run")
    record |= {"ended": datetime.now(UTC).isoformat(timespec="seconds"), "succeeded": succeeded, "outputs": outputs}
    record["inputs"] |= downloads
    storage.write_json(record, path, "run", record["data"])


def _commit() -> dict[str, Any]:
    """The commit of our checkout, or the one that pip noted for a git URL. A wheel has none."""
    import_root = Path(__file__).parents[2]
    checkout = import_root.parent
    if import_root.name == "src" and (checkout / ".git").exists():
        commit, changes = _git(checkout, "rev-parse", "HEAD"), _git(checkout, "status", "--porcelain", "-uno")
        return {"commit": commit, "uncommitted_changes": None if changes is None else bool(changes)}
    for found in distributions(name="repbench", path=[str(import_root)]):
        if commit := json.loads(found.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id"):
            return {"commit": commit, "uncommitted_changes": False}
    return {"commit": None, "uncommitted_changes": None}


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return result.stdout.strip()
