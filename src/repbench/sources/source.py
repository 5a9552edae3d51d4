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
DEMO = "mimic-iv-demo"
DEMO_FOLDER = f"results/download/{DEMO}"
ROWS_PER_SHARD = 5_000_000


@dataclass(frozen=True)
class Source:
    """One dataset of events."""

    kind: str  # A key of `registry.SOURCES`.
    name: str
    folder: Path | None = None
    files: tuple[Path, ...] = ()
    is_downloaded: bool = False
    encoding: str = UTF8  # Left at that where no file is text.
    # For data that is generated, and so has no files: all that decides its events, and the shards that it needs.
    parameters: dict[str, Any] = field(default_factory=dict)
    min_shards: int = 1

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
