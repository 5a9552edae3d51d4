"""Say where a run's events come from. `sources.registry` makes these records, and reads the events."""

import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from repbench.config.encoding import UTF8
from repbench.io.headers import estimated_rows

SYNTHETIC = "synthetic"
DEMO, CHALLENGE = "mimic-iv-demo", "physionet-2012"
DOWNLOADS = Path("results/download")
DEMO_FOLDER = str(DOWNLOADS / DEMO)
ROWS_PER_SHARD = 5_000_000


@dataclass(frozen=True)
class Download:
    """Where an open dataset is published, and which of its files are fetched."""

    url: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """One dataset of events."""

    kind: str  # A key of `registry.SOURCES`.
    name: str
    folder: Path | None = None
    files: tuple[Path, ...] = ()
    download: Download | None = None
    encoding: str = UTF8  # Left at that where no file is text.
    # For data that is generated, and so has no files: all that decides its events, and the shards that it needs.
    parameters: dict[str, Any] = field(default_factory=dict)
    min_shards: int = 1

    @property
    def is_downloaded(self) -> bool:
        return self.download is not None

    @cached_property
    def estimated_rows(self) -> float:
        return sum(map(estimated_rows, self.files))

    def shard_count(self) -> int:
        """How many patient shards keep each small enough for memory."""
        return max(self.min_shards, math.ceil(self.estimated_rows / ROWS_PER_SHARD))


def folder_name(folder: Path) -> str:
    """The name that data takes from its folder. A folder that is named after a version adds its parent's name.

    >>> folder_name(Path("/data/mimiciv/3.1")), folder_name(Path("/data/eicu-2.0"))
    ('mimiciv-3.1', 'eicu-2.0')
    """
    is_version = re.fullmatch(r"v?\d+(\.\d+)*", folder.name, re.IGNORECASE)
    return f"{folder.parent.name}-{folder.name}" if is_version and folder.parent.name else folder.name
