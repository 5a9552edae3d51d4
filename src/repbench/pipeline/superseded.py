"""Move earlier results to results/superseded, so that one folder holds one dataset, one size and one release."""

import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from repbench import __version__
from repbench.io import storage
from repbench.pipeline.planning.run import NOTES_FOLDER, ResultsFolder
from repbench.pipeline.provenance import LEDGER, Provenance
from repbench.pipeline.run_records import RECORDS, latest_record, read_records, record_paths
from repbench.pipeline.safety import generated_paths

SUPERSEDED = "superseded"
# A saved training is named by a digest of its timelines, settings and code, so no other training overwrites it.
SAVED_TRAININGS = "resume"
SUMMARY_FOLDERS = ("tables", "figures")
# The scripts on the way to trained weights.
EVENT_STAGES = (
    *("meds_dataset", "cohort", "events", "histories"),
    *("training_counts", "vocabulary", "code_vectors", "timelines", "train"),
)
NOTES_STAGES = ("notes_corpus", "notes_task", "notes_pretrained", "notes_tokens", "notes_vectors", "notes_train")


def other_data_or_size(folder: ResultsFolder, size: str, max_patients: int | None = None) -> str | None:
    """What the folder was made with, if that is not this run's data and size."""
    last = latest_record(folder.path)
    if last is None:
        return None
    if last["data"] != folder.data_name:
        return f"the data {last['data']}, not {folder.data_name}"
    if last["config"]["size"] != size:
        return f"the size {last['config']['size']}, not {size}"
    before, now = (
        f"a pilot of {limit:,} patients" if limit else "all patients"
        for limit in (last["config"].get("max_patients"), max_patients)
    )
    if before != now:
        return f"{before}, not {now}"
    return f"another version of the data {last['data']}" if last["source"] != folder.source else None


def other_release(folder: ResultsFolder, code: Mapping[str, str]) -> str | None:
    """What the folder was made with, if that is a release whose trained weights this one would replace."""
    # After `--touch`, the weights are still those of the run before.
    records = [record for record in read_records(folder.path) if not record.get("only_touched")]
    if not records:
        return None
    last = records[-1]
    is_upgraded = last["versions"]["repbench"] != __version__ or last["format_version"] < storage.FORMAT_VERSIONS["run"]
    stages = NOTES_STAGES if folder.path == NOTES_FOLDER else EVENT_STAGES
    would_retrain = any(last["code"].get(stage) != code[stage] for stage in stages)
    return "another version of repbench" if is_upgraded and would_retrain else None


def set_aside(results: Path, up_to_date: Collection[Path], provenance: Provenance) -> Path:
    """Move the files that repbench made, except those that are up to date. Returns the folder that they are now in."""
    last = latest_record(results)
    assert last is not None
    name = re.sub(r"[^\w.-]+", "_", f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{last['data']}-{last['config']['size']}")
    target = results / SUPERSEDED / name
    # A tokenizer that stays is copied, since weights are of no use without it.
    for shared in (LEDGER, RECORDS, "vocab"):
        if (results / shared).exists():
            shutil.copytree(results / shared, target / shared, dirs_exist_ok=True)
    kept = {*up_to_date, NOTES_FOLDER, *(results / name for name in (SUPERSEDED, LEDGER, RECORDS, SAVED_TRAININGS))}
    for path in list(generated_paths(provenance, results, skip=kept)):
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
    """Delete the tables, figures and pages that a run will remake, so that none is left over if the run fails."""
    for outputs in outputs_of_jobs:
        top_names = [path.relative_to(results).parts[0] for path in outputs]
        if all(name.endswith((".html", ".txt", ".csv")) or name in SUMMARY_FOLDERS for name in top_names):
            for path in outputs:
                path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        for path in (folder, *folder.parents):
            path.rmdir()
