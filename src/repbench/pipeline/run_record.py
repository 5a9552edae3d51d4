"""Each run leaves a record of its config, versions, commit and inputs under results/runs."""

import platform
import subprocess
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import distributions
from json import loads
from pathlib import Path
from typing import Any

from repbench import __version__
from repbench.io import storage
from repbench.pipeline.fingerprints import PACKAGE
from repbench.pipeline.past_runs import RECORDS
from repbench.pipeline.provenance import Provenance
from repbench.pipeline.run import Part, Run
from repbench.sources.mimic.download import downloaded_digests


def begin_record(run: Run, part: Part, jobs: Mapping[str, int], is_touch: bool) -> Path:
    now, plan = datetime.now(UTC), run.plan
    path = part.folder / RECORDS / f"{now:%Y%m%dT%H%M%S%fZ}.json"
    installed = {found.name.lower(): found.version for found in reversed(list(distributions())) if found.name}
    record = {
        "started": now.isoformat(timespec="seconds"),
        "ended": None,
        "succeeded": None,
        "only_touched": is_touch,
        "jobs": dict(jobs),
        **_commit(),
        "source": part.source,
        "inputs": part.inputs,
        "code": run.code,
        "versions": {"python": platform.python_version(), **dict(sorted(installed.items())), "repbench": __version__},
        "config": plan.settings.plain(),
        "site_name": plan.site_name,
        "site": plan.site.plain(),
        "code_maps": plan.item_lists,
        "transfer_site": run.second.site.plain() if run.second else None,
    }
    storage.write_json(record, path, "run", part.data_name)
    return path


def end_record(run: Run, path: Path, succeeded: bool, provenance: Provenance, outputs: Iterable[Path]) -> None:
    record, source = storage.read_json(path, "run"), run.plan.source
    record |= {"ended": datetime.now(UTC).isoformat(timespec="seconds"), "succeeded": succeeded}
    entries = {provenance.name_of(output): provenance.entry_of(output) for output in outputs}
    record["outputs"] = {name: entry for name, entry in entries.items() if entry}
    if source.is_downloaded and source.folder and record["data"] == source.name:
        record["inputs"] |= downloaded_digests(source.folder)
    storage.write_json(record, path, "run", record["data"])


def _commit() -> dict[str, Any]:
    """From the checkout, or from what pip noted of a git URL. A plain wheel has only its version."""
    checkout = PACKAGE.parents[1]
    if PACKAGE.parent.name == "src" and (checkout / ".git").exists():
        commit, changes = _git(checkout, "rev-parse", "HEAD"), _git(checkout, "status", "--porcelain", "-uno")
        return {"commit": commit, "uncommitted_changes": None if changes is None else bool(changes)}
    for found in distributions(name="repbench", path=[str(PACKAGE.parent)]):
        if commit := loads(found.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id"):
            return {"commit": commit, "uncommitted_changes": False}
    return {"commit": None, "uncommitted_changes": None}


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True, check=True
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
