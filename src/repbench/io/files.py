"""Write and lock files so that a crash or a second process leaves nothing that passes for finished."""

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
    """Yield a path to make a file or a folder at. That replaces `path` once it is complete and on the disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in path.parent.glob(f"{PARTIAL}*@{glob.escape(path.name)}"):
        remove(leftover)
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
def try_lock(path: Path) -> Iterator[bool]:
    """Try to lock the path, and yield False if another process holds it. No lock outlives its process.

    On a file system without locks, filelock would fail, or fall back to a lock that a killed job leaves behind.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        is_free = True
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some cluster file systems have no locks, which is no reason to refuse work.
            is_free = not isinstance(error, BlockingIOError)
        yield is_free


def has_locks(locked: Path) -> bool:
    """Whether the file system has locks, tested on a path that this process has locked."""
    with try_lock(locked) as is_free:
        return not is_free


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
