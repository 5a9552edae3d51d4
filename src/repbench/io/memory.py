"""How much memory this process has taken, as Linux reports it."""

import re
from pathlib import Path


def peak_mb() -> float:
    """This process's peak resident memory. getrusage would also count that of its parent."""
    return _status_mb("VmHWM")


def unmapped_mb() -> float:
    """Its resident memory now, less mapped files, whose pages the system takes back when it needs them."""
    return _status_mb("RssAnon")


def _status_mb(field: str) -> float:
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else float("nan")
