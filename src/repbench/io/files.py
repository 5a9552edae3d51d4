"""Write so that a crash or a second process leaves nothing that passes for finished."""

import fcntl
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | Path
PARTIAL = ".partial."


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Make a file or a folder at the path that this yields. It replaces `path` once it is whole and on the disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    for left_over in path.parent.glob(f"{PARTIAL}*@{glob.escape(path.name)}"):
        remove(left_over)
    # A job of an earlier run may still be alive, and must not rename our half-written file into place.
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}@{path.name}")
    try:
        yield partial
        # A network file system may report a full disk no sooner than this.
        for file in filter(Path.is_file, [partial, *partial.rglob("*")]):
            with file.open("rb") as opened:
                os.fsync(opened.fileno())
        if partial.is_dir():
            remove(path)
        partial.replace(path)
    finally:
        remove(partial)


def write_text(path: StrPath, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


@contextmanager
def claim(path: Path) -> Iterator[bool]:
    """False if another live process has claimed this path. The claim ends with the process, however that ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        is_free = True
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some cluster file systems have no locks, which is no reason to refuse work.
            is_free = not isinstance(error, BlockingIOError)
        yield is_free


def has_locks(claimed: Path) -> bool:
    """Whether our claim on this path keeps others out."""
    with claim(claimed) as is_free:
        return not is_free


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
