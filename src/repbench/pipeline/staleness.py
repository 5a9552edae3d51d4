"""Whether results still follow from the files that they were made from. It goes by content alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from repbench.pipeline.provenance import Provenance, digest_of, files_of, state_of


@dataclass(frozen=True)
class Stale:
    output: Path
    cause: str
    is_recorded: bool = True


def first_stale(provenance: Provenance, outputs: Iterable[Path]) -> Stale | None:
    """The earliest file on the way to these outputs that must be made again."""
    digests: dict[Path, str] = {}

    def visit(output: Path) -> Stale | None:
        if output in digests:
            return None
        entry = provenance.entry_of(output)
        if entry and not entry["files"]:
            return Stale(output, "is from a job that has not finished")
        if not entry or not entry["files"] or entry["made_from"] is None:
            return Stale(output, "has no record of what it was made from", is_recorded=False)
        digests[output] = digest_of(entry["files"])
        for name, digest in entry["made_from"].items():
            # A download is checked against its published checksums, and may be older than these records.
            if name.startswith("download/"):
                continue
            if stale := visit(source := provenance.results / name):
                return stale
            if digests[source] != digest:
                return Stale(output, f"was made from an earlier {source}")
        # A file that was deleted to save room counts as it was last made.
        found = {name: state_of(path) for name, path in files_of(output).items()}
        if found and digest_of(found) != digests[output]:
            return Stale(output, "has been changed since it was made; move it away")
        return None

    for output in outputs:
        if stale := visit(output) if output.exists() else Stale(output, "is missing"):
            return stale
    return None
