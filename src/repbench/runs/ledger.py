"""Keep Snakemake's notes of how each file was made inside results/, with links to them where it looks.

Without them it takes any file for up to date. They would be lost with .snakemake/, or when results/ is moved.
"""

import os
import shutil
from pathlib import Path

from repbench.files import remove

LEDGER = ".ledger"
PARTS = ("metadata", "incomplete")


def link_ledger(results: Path, state: Path, create: bool) -> None:
    """A dry run must leave no results/ behind, so it doesn't `create`."""
    for part in PARTS:
        link, target = state / part, results / LEDGER / part
        if not target.is_dir():
            if link.is_symlink():
                link.unlink()
            if not create:
                continue
            link.mkdir(parents=True, exist_ok=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(link, target)
        if link.resolve() != target.resolve():
            remove(link)
            state.mkdir(exist_ok=True)
            link.symlink_to(os.path.relpath(target.resolve(), state.resolve()))
