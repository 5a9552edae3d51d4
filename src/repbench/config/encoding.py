"""The encoding of the user's text files. It is a setting, and is never guessed."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from repbench.errors import RepbenchError

UTF8 = "utf-8"


def encoding_name(given: str) -> str:
    """Python's name for an encoding, so that two spellings are one setting.

    >>> encoding_name("Windows-1252"), encoding_name("UTF8"), encoding_name("utf-8-sig")
    ('cp1252', 'utf-8', 'utf-8')
    """
    try:
        "a".encode(given)
    except LookupError:
        raise ValueError(f"{given} is not an encoding. Name one such as utf-8, cp1252 or utf-16.") from None
    return codecs.lookup(given).name.removesuffix("-sig")


Encoding = Annotated[str, AfterValidator(encoding_name)]


@contextmanager
def decoding(path: Path, encoding: str) -> Iterator[str]:
    """Yield the codec to read the file with, and explain a failure to decode it."""
    try:
        yield "utf-8-sig" if encoding == UTF8 else encoding
    except UnicodeError:
        raise RepbenchError(
            f"{path} is not text in the encoding {encoding}. Save it in that, or set encoding to the one that it has, "
            "such as cp1252 for Excel's CSV or utf-16 for UTF-16. The setting holds for all of your text files."
        ) from None
