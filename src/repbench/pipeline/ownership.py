"""Tell our files from other people's. Only ours may be replaced, deleted or moved."""

import json
import os
from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from repbench.errors import RepbenchError
from repbench.io.files import PARTIAL
from repbench.pipeline.past_runs import record_paths
from repbench.pipeline.provenance import LEDGER, Provenance, files_of, state_of

# Snakemake writes its note just after it has touched the file, and some copies round times to the second.
NOTE_SECONDS = 2


def refuse_foreign_files(provenance: Provenance, outputs: Iterable[Path]) -> None:
    """Snakemake deletes a job's outputs and logs before it starts, whoever made them."""
    if found := [path for output in outputs for path in foreign_files(provenance, output)]:
        more = f" The same holds for {len(found) - 1:,} more, such as {found[-1]}." if found[1:] else ""
        raise RepbenchError(
            f"This run would delete {found[0]}, and repbench has no record of making it as it is now.{more} "
            f"Move what you want to keep out of {provenance.results}/ and delete the rest, or give another --directory."
        )


def foreign_files(provenance: Provenance, output: Path) -> list[Path]:
    """The files at this path that we didn't make, or that were changed after we did."""
    if not os.path.lexists(output) or _is_own_log(provenance, output):
        return []
    files = files_of(output) or ({".": output} if output.is_symlink() else {})
    entry = provenance.entry_of(output)
    if entry is None:
        return _foreign_by_note(provenance, output, list(files.values()))
    if entry["files"] is None:
        return []
    found = []
    for name, path in files.items():
        recorded = entry["files"].get(name)
        # A dry run may look while a job replaces the file.
        with suppress(FileNotFoundError):
            if not recorded or state_of(path, recorded)["sha256"] != recorded["sha256"]:
                found.append(path)
    return found


def own_paths(provenance: Provenance, folder: Path, but: Collection[Path]) -> Iterator[Path]:
    """The outputs, logs and half-written files under this folder that are wholly ours."""
    for path in sorted(set(folder.iterdir()).difference(but)):
        is_output = provenance.entry_of(path) or _note(provenance, path) or _is_own_log(provenance, path)
        if path.name.startswith(PARTIAL) or (is_output and not foreign_files(provenance, path)):
            yield path
        elif not is_output and path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from own_paths(provenance, path, but)


def _is_own_log(provenance: Provenance, path: Path) -> bool:
    """Logs grow after their job has ended, so they go by their place, in a folder that we have run in."""
    is_log = path.suffix == ".log" and provenance.name_of(path).startswith(("logs/", "notes/logs/"))
    results = provenance.results
    ledgers = (provenance.folder, results / LEDGER / "metadata")
    return is_log and (any(map(Path.exists, ledgers)) or any(map(record_paths, (results, results / "notes"))))


def _note(provenance: Provenance, output: Path) -> Path | None:
    """Snakemake's note of the output, which is all that the first release kept."""
    name = urlsafe_b64encode(f"results/{provenance.name_of(output)}".encode()).decode()
    notes = (provenance.results / LEDGER / kind / name for kind in ("incomplete", "metadata"))
    return next(filter(os.path.isfile, notes), None)


def _foreign_by_note(provenance: Provenance, output: Path, files: list[Path]) -> list[Path]:
    if not (note := _note(provenance, output)):
        return files
    try:
        ended = json.loads(note.read_bytes())["endtime"]
    except (ValueError, KeyError):
        return []  # The job was killed.
    if abs(note.stat().st_mtime - ended) > NOTE_SECONDS:
        return []  # The folder was copied without its times, so they tell nothing.
    return [path for path in files if path.lstat().st_mtime > ended + 2 * NOTE_SECONDS]
