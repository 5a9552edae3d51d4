"""Record the digest of each output and of the inputs that it was made from, and find outputs that are stale."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TypedDict

from repbench.io import storage
from repbench.io.digests import sha256
from repbench.pipeline.run_records import read_records

# The folder under results/ that holds the provenance, Snakemake's job metadata and the lock.
LEDGER = "ledger"
# Snakemake, NFS and the Finder put these into folders. They hold no data.
IGNORED_FILES = (".snakemake_timestamp", ".nfs", ".DS_Store")


class FileState(TypedDict):
    size_and_mtime: list[int]
    sha256: str


class Entry(TypedDict):
    """The provenance of one output, which is a file or a folder."""

    files: dict[str, FileState] | None  # By path within the output. None until its job has ended.
    made_from: dict[str, str] | None  # Digests, by path within the results. None if no job recorded them.


class Provenance:
    """The entries of one results folder, stored as a JSON file for each output."""

    def __init__(self, results: Path) -> None:
        self.results, self.folder = results, results / LEDGER / "provenance"

    def name_of(self, output: Path) -> str:
        return output.relative_to(self.results).as_posix()

    def entry_of(self, output: Path) -> Entry | None:
        try:
            stored = storage.read_json(self._entry_path(output), "provenance")
        except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError):
            return self._entries_in_run_records.get(self.name_of(output))
        return Entry(files=stored["files"], made_from=stored["made_from"])

    def entries(self, outputs: Iterable[Path]) -> dict[str, Entry]:
        """The entries of those outputs that have one, by name."""
        return {self.name_of(output): entry for output in outputs if (entry := self.entry_of(output))}

    def begin(self, outputs: Iterable[Path]) -> None:
        """Mark a job's outputs as unfinished, so that what it leaves after a kill is known to be ours."""
        for output in outputs:
            self._write(output, Entry(files=None, made_from=None))

    def finish(self, outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
        """Record a finished job's outputs and the inputs that it read."""
        made_from = {self.name_of(path): _combined_digest(self._file_states(path)) for path in inputs}
        for output in outputs:
            self._write(output, Entry(files=self._file_states(output), made_from=made_from))

    def touch(self, outputs: Iterable[Path]) -> None:
        """Record the new file times after `--touch`, which doesn't change what the outputs were made from."""
        for output in outputs:
            entry = self.entry_of(output)
            self._write(output, Entry(files=self._file_states(output), made_from=entry["made_from"] if entry else None))

    def _file_states(self, output: Path) -> dict[str, FileState]:
        entry = self.entry_of(output)
        recorded = (entry["files"] if entry else None) or {}
        return {name: file_state(path, recorded.get(name)) for name, path in files_in(output).items()}

    def _write(self, output: Path, entry: Entry) -> None:
        storage.write_json(entry, self._entry_path(output), "provenance", "")

    def _entry_path(self, output: Path) -> Path:
        return self.folder / f"{self.name_of(output)}.json"

    @cached_property
    def _entries_in_run_records(self) -> dict[str, Entry]:
        """The copies in the run records, which serve when results/ledger has been deleted."""
        records = [*read_records(self.results), *read_records(self.results / "notes")]
        return {name: entry for record in records for name, entry in record.get("outputs", {}).items()}


class Stale(NamedTuple):
    """An output that must be made again, and why."""

    output: Path
    cause: str
    is_recorded: bool = True


def first_stale(provenance: Provenance, outputs: Iterable[Path]) -> Stale | None:
    """The earliest stale file among these outputs and all that they were made from. Only contents count, not times."""
    digests: dict[Path, str] = {}

    def visit(output: Path) -> Stale | None:
        if output in digests:
            return None
        entry = provenance.entry_of(output)
        if entry and not entry["files"]:
            return Stale(output, "is from a job that has not finished")
        if not entry or not entry["files"] or entry["made_from"] is None:
            return Stale(output, "has no record of what it was made from", is_recorded=False)
        digests[output] = _combined_digest(entry["files"])
        for name, digest in entry["made_from"].items():
            # A download is checked against its published checksums, and may be older than these records.
            if name.startswith("download/"):
                continue
            source = provenance.results / name
            if stale := visit(source):
                return stale
            if digests[source] != digest:
                return Stale(output, f"was made from an earlier {source}")
        # A file that was deleted to save room counts as unchanged.
        present = {name: file_state(path) for name, path in files_in(output).items()}
        if present and _combined_digest(present) != digests[output]:
            return Stale(output, "has been changed since it was made; move it away")
        return None

    for output in outputs:
        if not output.exists():
            return Stale(output, "is missing")
        if stale := visit(output):
            return stale
    return None


def files_in(output: Path) -> dict[str, Path]:
    """An output's files, by their path within it. An output that is a single file has the one key "."."""
    if output.is_dir():
        files = (path for path in sorted(output.rglob("*")) if path.is_symlink() or not path.is_dir())
        return {path.relative_to(output).as_posix(): path for path in files if not path.name.startswith(IGNORED_FILES)}
    return {".": output} if output.exists() else {}


def file_state(path: Path, recorded: FileState | None = None) -> FileState:
    """A file's size, time and digest. It is not read again if its size and time are the recorded ones."""
    status = path.stat()
    size_and_mtime = [status.st_size, status.st_mtime_ns]
    if recorded and recorded["size_and_mtime"] == size_and_mtime:
        return recorded
    digest = _cached_sha256(path.absolute(), *size_and_mtime, status.st_ctime_ns) if path.is_file() else ""
    return FileState(size_and_mtime=size_and_mtime, sha256=digest)


def _combined_digest(files: dict[str, FileState]) -> str:
    contents = sorted((name, state["sha256"]) for name, state in files.items())
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()


@cache
def _cached_sha256(path: Path, *_size_and_times: int) -> str:
    return sha256(path)
