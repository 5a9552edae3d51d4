"""What each output held when its job ended, and the digests of the inputs that it was made from."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import TypedDict

from repbench.io import storage
from repbench.io.digests import sha256
from repbench.pipeline.past_runs import records_of

LEDGER = "ledger"
# Snakemake, NFS and the Finder put these into a folder. They are nobody's data.
MARKERS = (".snakemake_timestamp", ".nfs", ".DS_Store")


class FileState(TypedDict):
    size_and_mtime: list[int]
    sha256: str


class Entry(TypedDict):
    files: dict[str, FileState] | None  # By path within the output. None until its job has ended.
    made_from: dict[str, str] | None  # By path within the results. None if no job of ours saw the inputs.


class Provenance:
    def __init__(self, results: Path) -> None:
        self.results, self.folder = results, results / LEDGER / "provenance"

    def name_of(self, output: Path) -> str:
        return output.relative_to(self.results).as_posix()

    def entry_of(self, output: Path) -> Entry | None:
        try:
            stored = storage.read_json(self._path(output), "provenance")
        except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError):
            return self._in_run_records.get(self.name_of(output))
        return Entry(files=stored["files"], made_from=stored["made_from"])

    def begin(self, outputs: Iterable[Path]) -> None:
        """After a kill, this is how we know the file that the job left."""
        for output in outputs:
            self._write(output, Entry(files=None, made_from=None))

    def finish(self, outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
        made_from = {self.name_of(path): digest_of(self.states_of(path)) for path in inputs}
        for output in outputs:
            self._write(output, Entry(files=self.states_of(output), made_from=made_from))

    def touch(self, outputs: Iterable[Path]) -> None:
        """`--touch` changes a file's time, and not what it was made from."""
        for output in outputs:
            entry = self.entry_of(output)
            self._write(output, Entry(files=self.states_of(output), made_from=entry["made_from"] if entry else None))

    def states_of(self, output: Path) -> dict[str, FileState]:
        """A file that has its recorded size and time is not read again."""
        entry = self.entry_of(output)
        recorded = (entry["files"] if entry else None) or {}
        return {name: state_of(path, recorded.get(name)) for name, path in files_of(output).items()}

    def _write(self, output: Path, entry: Entry) -> None:
        storage.write_json(entry, self._path(output), "provenance", "")

    def _path(self, output: Path) -> Path:
        return self.folder / f"{self.name_of(output)}.json"

    @cached_property
    def _in_run_records(self) -> dict[str, Entry]:
        """Each run's record has a copy of its entries, which outlasts the ledger."""
        records = [*records_of(self.results), *records_of(self.results / "notes")]
        return {name: entry for record in records for name, entry in record.get("outputs", {}).items()}


def files_of(output: Path) -> dict[str, Path]:
    """By path within the output, which is "." for a plain file."""

    def under(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path.is_dir() and not path.is_symlink():
                yield from under(path)
            elif not path.name.startswith(MARKERS):
                yield path

    paths = under(output) if output.is_dir() else [output] if output.exists() else []
    return {path.relative_to(output).as_posix(): path for path in paths}


def state_of(path: Path, recorded: FileState | None = None) -> FileState:
    status = path.stat()
    size_and_mtime = [status.st_size, status.st_mtime_ns]
    if recorded and recorded["size_and_mtime"] == size_and_mtime:
        return recorded
    digest = _sha256(path.absolute(), *size_and_mtime, status.st_ctime_ns) if path.is_file() else ""
    return FileState(size_and_mtime=size_and_mtime, sha256=digest)


def digest_of(files: dict[str, FileState]) -> str:
    contents = sorted((name, state["sha256"]) for name, state in files.items())
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()


@cache
def _sha256(path: Path, *_version: int) -> str:
    return sha256(path)
