"""Keep other users and other runs out of a results folder."""

import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from repbench.errors import RepbenchError
from repbench.io.files import claim, has_locks
from repbench.pipeline.provenance import LEDGER

OTHER_USERS = stat.S_IRWXG | stat.S_IRWXO
HOST = "host "


def make_private(folder: Path) -> None:
    try:
        folder.resolve().mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        if (mode := stat.S_IMODE(folder.stat().st_mode)) & OTHER_USERS:
            folder.chmod(mode & ~OTHER_USERS)
    except OSError as error:
        raise RepbenchError(
            f"{folder.absolute()} can't be made a folder that is closed to other users: {error.strerror}. "
            "Give a --directory of your own."
        ) from None


@contextmanager
def locked(results: Path) -> Iterator[bool]:
    """Hold the whole folder until this process ends. Yields False if its file system has no locks."""
    path = results / LEDGER / "lock"
    make_private(results)
    with ExitStack() as stack:
        try:
            is_free = stack.enter_context(claim(path))
        except OSError as error:
            raise RepbenchError(
                f"Can't write {path.absolute()}: {error.strerror}. Give a --directory that you can write to."
            ) from None
        if not is_free:
            raise RepbenchError(
                f"Another run is using {results.absolute()}, which is locked until it ends. "
                "Wait for it, stop it, or give another --directory."
            )
        yield has_locks(path)


def host_key() -> str:
    return f"{HOST}{socket.gethostname()}"


def is_other_host(key: str) -> bool:
    return key.startswith(HOST) and key != host_key()
