"""Fetch an open dataset, and check each file against the checksums that are published with it."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from repbench.errors import RepbenchError
from repbench.io.files import atomic_write

log = logging.getLogger(__name__)

CHECKSUMS = "SHA256SUMS.txt"
CHECKSUM_LINE = re.compile(r"^([0-9a-fA-F]{64})[ \t]+\*?(?:\./)?(\S+)[ \t\r]*$", re.MULTILINE)
TIMEOUT_SECONDS = 60


def download(url: str, files: Sequence[str], folder: Path) -> None:
    """Download these files from under the URL. The folder appears only if every checksum matches."""
    base = url.rstrip("/")
    with atomic_write(folder) as partial:
        _fetch(base, CHECKSUMS, None, partial)
        published = _published_digests(partial)
        if missing := [name for name in files if name not in published]:
            raise RepbenchError(f"{base}/{CHECKSUMS} has no checksum for {missing[0]}. Check demo_url.")
        for name in files:
            _fetch(base, name, published[name], partial)
    log.info("Downloaded %s files and verified their checksums. Their terms of use are at %s", len(files), base)


def downloaded_digests(folder: Path) -> dict[str, str]:
    """The published SHA-256 of each file that was downloaded."""
    fetched = {path.relative_to(folder).as_posix() for path in folder.rglob("*")} - {CHECKSUMS}
    return {name: digest for name, digest in _published_digests(folder).items() if name in fetched}


def _published_digests(folder: Path) -> dict[str, str]:
    listing = (folder / CHECKSUMS).read_text("utf-8-sig", "replace") if (folder / CHECKSUMS).exists() else ""
    return {name: digest.lower() for digest, name in CHECKSUM_LINE.findall(listing)}


def _fetch(base: str, name: str, sha256: str | None, folder: Path) -> None:
    # It is slow to import, and this module is loaded whenever the workflow is parsed.
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(f"{base}/{name}", sha256, name, folder, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
    except OSError as error:
        raise RepbenchError(
            f"Can't download {base}/{name}: {error}. Check demo_url and this machine's network, or download the "
            "data elsewhere and give its folder as data."
        ) from None
    except ValueError:
        raise RepbenchError(
            f"{base}/{name} does not match its published checksum, so nothing was kept. Run again, or "
            "download the data by hand and give its folder as data."
        ) from None
