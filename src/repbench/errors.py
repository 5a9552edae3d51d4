"""Failures that a user can act on."""

import difflib
from collections.abc import Iterable


class RepbenchError(Exception):
    """Shown without a traceback. The message names the file, the cause and the fix, and quotes no patient data."""


class DivergedError(RepbenchError):
    """The loss or its gradient stopped being a number."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Point from a mistyped name to the right one.

    >>> suggest("sead", ["seeds", "size"])
    'Did you mean seeds?'
    >>> suggest("x", ["seeds", "size"])
    'Choose from: seeds, size.'
    """
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."
