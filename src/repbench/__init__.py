"""Test how clinical events should become tokens before you train on them."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from repbench.export.loading import ExportedArm

__version__ = "0.1.0"


def load(folder: str | Path, device: str = "cpu") -> "ExportedArm":
    """Open a folder that `repbench export` wrote, to `embed` and `predict` new data."""
    from repbench.export.loading import ExportedArm

    return ExportedArm(folder, device)
