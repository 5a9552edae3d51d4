"""A file or folder appears under its name only once it is whole and on the disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | Path


@contextmanager
def whole(path: StrPath) -> Iterator[Path]:
    """Make a file or a folder at the path that this yields. It then replaces `path`, unless there was an error."""
    path = Path(path)
    partial = path.with_name(f".partial.{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(partial)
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
    with whole(path) as partial:
        partial.write_text(text, encoding="utf-8")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
