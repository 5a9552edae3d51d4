"""Fetch the open MIMIC-IV demo, and check each file against the checksums that are published with it."""

import hashlib
import logging
import re
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from repbench.errors import RepbenchError
from repbench.io.files import atomic_write
from repbench.sources.mimic.tables import TABLES

log = logging.getLogger(__name__)

CHECKSUMS = "SHA256SUMS.txt"
FILES = ("LICENSE.txt", *(f"{table}.csv.gz" for table in TABLES))
CHECKSUM_LINE = re.compile(r"^([0-9a-fA-F]{64})[ \t]+\*?(?:\./)?(\S+)[ \t\r]*$", re.MULTILINE)
SECONDS_TO_WAIT = 60
MOST_BYTES = 200_000_000


def download_demo(url: str, folder: Path) -> None:
    base = url.rstrip("/")
    listing = _fetch(f"{base}/{CHECKSUMS}")
    published = _parse(listing)
    if missing := [name for name in FILES if name not in published]:
        raise RepbenchError(f"{base}/{CHECKSUMS} has no checksum for {missing[0]}. Check demo_url.")
    with atomic_write(folder) as partial:
        for name in FILES:
            content = _fetch(f"{base}/{name}")
            if hashlib.sha256(content).hexdigest() != published[name]:
                raise RepbenchError(
                    f"{base}/{name} does not match its published checksum, so nothing was kept. Run again, or "
                    "download the demo by hand and give its folder as data."
                )
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(content)
        (partial / CHECKSUMS).write_bytes(listing)
    log.info("Downloaded %s files and verified their checksums. Their terms are in %s", len(FILES), folder / FILES[0])


def downloaded_digests(folder: Path) -> dict[str, str]:
    published = _parse((folder / CHECKSUMS).read_bytes()) if (folder / CHECKSUMS).exists() else {}
    return {name: published[name] for name in FILES if name in published}


def _parse(listing: bytes) -> dict[str, str]:
    return {name: digest.lower() for digest, name in CHECKSUM_LINE.findall(listing.decode("utf-8-sig", "replace"))}


def _fetch(url: str) -> bytes:
    try:
        with urlopen(url, timeout=SECONDS_TO_WAIT) as response:
            content: bytes = response.read(MOST_BYTES + 1)
    except (OSError, HTTPException) as error:
        raise RepbenchError(
            f"Can't download {url}: {getattr(error, 'reason', error)}. Check this machine's network, or download the "
            "demo elsewhere and give its folder as data."
        ) from None
    if len(content) > MOST_BYTES:
        raise RepbenchError(f"{url} is over {MOST_BYTES:,} bytes, far more than any file of the demo. Check demo_url.")
    return content
