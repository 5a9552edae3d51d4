"""Check that whole lines of a CSV are in a form that every parser splits alike."""

import codecs

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from repbench.config import limits

NEWLINE, RETURN, QUOTE = b'\n\r"'
# A parser may take a line of blanks for a row, or drop a byte order mark that opens a block.
ODD_LINE_STARTS = list(b" \t" + codecs.BOM_UTF8[:1])


class NotPlainError(Exception):
    pass


def filled_lines(lines: bytes, delimiter: str, fields: int) -> NDArray[np.bool_]:
    """Which lines are not empty. Each such must be short UTF-8 with all fields, and quotes only around whole ones."""
    codes = np.frombuffer(lines if lines.endswith(b"\n") else lines + b"\n", np.uint8)

    def places_of(byte: int) -> NDArray[np.intp]:
        return np.flatnonzero(codes == byte) if byte in lines else np.empty(0, np.intp)

    ends, quotes = np.flatnonzero(codes == NEWLINE), places_of(QUOTE)
    starts, opens, closes = np.append(0, ends[:-1] + 1), quotes[::2], quotes[1::2]
    line_of_quote, first_bytes = np.searchsorted(ends, quotes), codes[starts]
    # Before the very first byte this finds the last, which is a line's end as it should be.
    beside_quotes = codes[np.concatenate([opens - 1, closes + 1])]
    if (
        not _is_utf8(lines)
        or (ends - starts).max() >= limits.ROW_BYTES // 2
        or np.isin(first_bytes, ODD_LINE_STARTS).any()
        or (codes[places_of(RETURN) + 1] != NEWLINE).any()
        or not np.array_equal(line_of_quote[::2], line_of_quote[1::2])
        or not np.isin(beside_quotes, [ord(delimiter), NEWLINE, RETURN, QUOTE]).all()
    ):
        raise NotPlainError
    delimiters = _Tally(codes == ord(delimiter))
    quoted = np.bincount(line_of_quote[::2], delimiters.before(closes) - delimiters.before(opens), len(ends))
    is_filled: NDArray[np.bool_] = (first_bytes != NEWLINE) & (first_bytes != RETURN)
    if (is_filled & (np.diff(delimiters.before(ends), prepend=0) != quoted + fields - 1)).any():
        raise NotPlainError
    return is_filled


class _Tally:
    """A running count of marks, kept for 64 places at a time. `np.cumsum` would cost more than the parsing."""

    def __init__(self, marks: NDArray[np.bool_]) -> None:
        bits = np.packbits(marks, bitorder="little")
        self._words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
        self._sums = np.cumsum(np.bitwise_count(self._words), dtype=np.int32)

    def before(self, places: NDArray[np.intp]) -> NDArray[np.int32]:
        word, bit = places >> 6, (places & 63).astype(np.uint64)
        return self._sums[word] - np.bitwise_count(self._words[word] >> bit)


def _is_utf8(text: bytes) -> bool:
    """Unlike `bytes.decode`, this copies nothing and lets other threads run."""
    buffers = [None, pa.py_buffer(np.array([0, len(text)], np.int64)), pa.py_buffer(text)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
