"""Keep old results apart from new ones. A results folder holds one dataset at one size."""

import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from repbench import __version__
from repbench.io import storage
from repbench.pipeline.ownership import own_paths
from repbench.pipeline.past_runs import RECORDS, latest_record, record_paths
from repbench.pipeline.provenance import LEDGER, Provenance
from repbench.pipeline.run import NOTES_FOLDER, Part

SUPERSEDED = "superseded"
# A saved training is found by a digest of its timelines and settings, so it can stay for a return to them.
SAVED_TRAININGS = "resume"
SUMMARY_FOLDERS = ("tables", "figures")
# The scripts on the way to trained weights.
EVENT_STAGES = ("meds_dataset", "cohort", "events", "training_counts", "vocabulary", "timelines", "train")
NOTES_STAGES = ("notes_corpus", "notes_task", "notes_pretrained", "notes_tokens", "notes_vectors", "notes_train")


def what_differs(part: Part, size: str) -> str | None:
    last = latest_record(part.folder)
    if last is None:
        return None
    if last["data"] != part.data_name:
        return f"the data {last['data']}, not {part.data_name}"
    if last["config"]["size"] != size:
        return f"the size {last['config']['size']}, not {size}"
    return f"another version of the data {last['data']}" if last["source"] != part.source else None


def earlier_release(part: Part, code: Mapping[str, str]) -> str | None:
    """An upgrade that trains anew must keep the old weights, with the tokenizers and probes that go with them."""
    last = latest_record(part.folder)
    if last is None:
        return None
    is_upgraded = last["versions"]["repbench"] != __version__ or last["format_version"] < storage.FORMAT_VERSIONS["run"]
    stages = NOTES_STAGES if part.folder == NOTES_FOLDER else EVENT_STAGES
    trains_otherwise = any(last["code"].get(stage) != code[stage] for stage in stages)
    return "another version of repbench" if is_upgraded and trains_otherwise else None


def set_aside(results: Path, up_to_date: Collection[Path], provenance: Provenance) -> Path:
    """Move all that we made, but for the files that the new run has found to be up to date."""
    last = latest_record(results)
    assert last is not None
    name = re.sub(r"[^\w.-]+", "_", f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{last['data']}-{last['config']['size']}")
    target = results / SUPERSEDED / name
    # A tokenizer that stays is copied, since weights are of no use without it.
    for shared in (LEDGER, RECORDS, "vocab"):
        if (results / shared).exists():
            shutil.copytree(results / shared, target / shared, dirs_exist_ok=True)
    kept = {*up_to_date, NOTES_FOLDER, *(results / name for name in (SUPERSEDED, LEDGER, RECORDS, SAVED_TRAININGS))}
    for path in list(own_paths(provenance, results, but=kept)):
        moved = target / path.relative_to(results)
        moved.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, moved)
        _remove_if_empty(path.parent)
    # The records go last, so that after a crash the next run still sees that there is something to move.
    if not any(path.exists() for path in up_to_date):
        for record in record_paths(results):
            record.unlink()
    return target


def remove_summaries(results: Path, outputs_of_jobs: Iterable[Sequence[Path]]) -> None:
    """If an arm then fails, the old tables and figures must not stand beside the new run's record."""
    for outputs in outputs_of_jobs:
        tops = [Path(path.relative_to(results).parts[0]) for path in outputs]
        if all(top.suffix in (".html", ".csv") or top.name in SUMMARY_FOLDERS for top in tops):
            for path in outputs:
                path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        for each in (folder, *folder.parents):
            each.rmdir()
