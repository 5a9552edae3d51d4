"""Fetch the open MIMIC-IV demo, and check each file against the checksums that are published with it."""

import logging
import re
from pathlib import Path

from repbench.errors import RepbenchError
from repbench.io.files import atomic_write
from repbench.sources.mimic.tables import TABLES

log = logging.getLogger(__name__)

CHECKSUMS, LICENSE = "SHA256SUMS.txt", "LICENSE.txt"
FILES = (LICENSE, *(f"{table}.csv.gz" for table in TABLES))
CHECKSUM_LINE = re.compile(r"^([0-9a-fA-F]{64})[ \t]+\*?(?:\./)?(\S+)[ \t\r]*$", re.MULTILINE)
TIMEOUT_SECONDS = 60


def download_demo(url: str, folder: Path) -> None:
    """Download the tables that repbench reads. The folder appears only if every checksum matches."""
    base = url.rstrip("/")
    with atomic_write(folder) as partial:
        _fetch(base, CHECKSUMS, None, partial)
        published = downloaded_digests(partial)
        if missing := [name for name in FILES if name not in published]:
            raise RepbenchError(f"{base}/{CHECKSUMS} has no checksum for {missing[0]}. Check demo_url.")
        for name in FILES:
            _fetch(base, name, published[name], partial)
    log.info("Downloaded %s files and verified their checksums. Their terms are in %s", len(FILES), folder / LICENSE)


def downloaded_digests(folder: Path) -> dict[str, str]:
    """The published SHA-256 of each file that we download."""
    listing = (folder / CHECKSUMS).read_text("utf-8-sig", "replace") if (folder / CHECKSUMS).exists() else ""
    published = {name: digest.lower() for digest, name in CHECKSUM_LINE.findall(listing)}
    return {name: published[name] for name in FILES if name in published}


def _fetch(base: str, name: str, sha256: str | None, folder: Path) -> None:
    # It is slow to import, and this module is loaded whenever the workflow is parsed.
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(f"{base}/{name}", sha256, name, folder, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
    except OSError as error:
        raise RepbenchError(
            f"Can't download {base}/{name}: {error}. Check demo_url and this machine's network, or download the "
            "demo elsewhere and give its folder as data."
        ) from None
    except ValueError:
        raise RepbenchError(
            f"{base}/{name} does not match its published checksum, so nothing was kept. Run again, or "
            "download the demo by hand and give its folder as data."
        ) from None
