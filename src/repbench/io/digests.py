"""Hash input files. A run goes by their content, so a copy, a move or a `touch` reruns nothing."""

import hashlib
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from repbench.errors import RepbenchError
from repbench.io.files import write_text

SLOW_BYTES = 2e9


def file_digests(paths: Iterable[Path], cache_path: Path) -> dict[Path, str]:
    """The SHA-256 of each file, cached by its size, mtime and ctime. Unlike mtime, ctime can't be set back."""
    try:
        cache = json.loads(cache_path.read_bytes())
    except (FileNotFoundError, ValueError):
        cache = {}
    try:
        states = {path: _file_state(path) for path in paths}
        changed = [path for path, state in states.items() if cache.get(str(path), {}).get("state") != state]
        if (size := sum(states[path][0] for path in changed)) > SLOW_BYTES:
            print(f"Reading {size / 1e9:.0f} GB of input once, for its fingerprints.", file=sys.stderr)
        cache |= {str(path): {"state": states[path], "sha256": sha256(path)} for path in changed}
    except OSError as error:
        raise RepbenchError(f"{error.filename} can't be read: {error.strerror}. Check the file.") from None
    if changed:
        write_text(cache_path, json.dumps(cache))
    return {path: cache[str(path)]["sha256"] for path in states}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _file_state(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
