"""Keep old results apart from new ones. A results folder holds one dataset at one size."""

import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from repbench.runs.past import RECORDS, latest_record
from repbench.runs.run import NOTES_FOLDER, Part

SUPERSEDED, LEDGER = "superseded", "ledger"
# A saved training is found by a digest of its timelines and settings, so it can stay for a return to them.
SAVED_TRAININGS = "resume"
SUMMARY_FOLDERS = ("tables", "figures")


def what_differs(part: Part, size: str) -> str | None:
    last = latest_record(part.folder)
    if last is None:
        return None
    if last["data"] != part.data_name:
        return f"the data {last['data']}, not {part.data_name}"
    if last["config"]["size"] != size:
        return f"the size {last['config']['size']}, not {size}"
    return f"another version of the data {last['data']}" if last["source"] != part.source else None


def set_aside(results: Path, up_to_date: Collection[Path]) -> Path:
    """Move everything but the files that the new run has found to be up to date."""
    last = latest_record(results)
    assert last is not None
    name = re.sub(r"[^\w.-]+", "_", f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{last['data']}-{last['config']['size']}")
    target = results / SUPERSEDED / name
    for shared in (LEDGER, RECORDS):
        if (results / shared).exists():
            shutil.copytree(results / shared, target / shared, dirs_exist_ok=True)
    kept = {*up_to_date, NOTES_FOLDER, *(results / name for name in (SUPERSEDED, LEDGER, RECORDS, SAVED_TRAININGS))}
    holding_kept = {parent for path in kept for parent in path.parents}
    for path in list(_all_but(results, kept, holding_kept)):
        moved = target / path.relative_to(results)
        moved.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, moved)
    # The records go last, so that after a crash the next run still sees that there is something to move.
    if not any(path.exists() for path in up_to_date):
        shutil.rmtree(results / RECORDS)
    return target


def remove_summaries(results: Path, outputs_of_jobs: Iterable[Sequence[Path]]) -> None:
    """If an arm then fails, the old tables and figures must not stand beside the new run's record."""
    for outputs in outputs_of_jobs:
        tops = [Path(path.relative_to(results).parts[0]) for path in outputs]
        if all(top.suffix in (".html", ".csv") or top.name in SUMMARY_FOLDERS for top in tops):
            for path in outputs:
                path.unlink(missing_ok=True)


def _all_but(folder: Path, kept: set[Path], holding_kept: set[Path]) -> Iterator[Path]:
    for path in sorted(set(folder.iterdir()) - kept):
        yield from _all_but(path, kept, holding_kept) if path in holding_kept else [path]
