"""One CSV table, as different people and programs would save it."""

import csv
import gzip
import io
import re


def cells(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def joined(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def each_cell(text, pattern, replacement, **dialect):
    return joined([[re.sub(pattern, replacement, cell) for cell in row] for row in cells(text)], **dialect)


TEXT_FORMS = {
    "plain": lambda text: text.encode(),
    "gzip under a csv name": lambda text: gzip.compress(text.encode()),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16 with tabs": lambda text: joined(cells(text), delimiter="\t").encode("utf-16"),
    "latin-1": lambda text: text.encode("latin-1"),
    "crlf": lambda text: joined(cells(text), lineterminator="\r\n").encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 1).encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "all quoted": lambda text: joined(cells(text), quoting=csv.QUOTE_ALL).encode(),
    "semicolons and decimal commas": lambda text: each_cell(text, r"^(\d+)\.", r"\1,", delimiter=";").encode(),
    "upper-case reversed header": lambda text: joined(
        [row[::-1] for row in [[name.upper() for name in cells(text)[0]], *cells(text)[1:]]]
    ).encode(),
    "title and blank rows": lambda text: f"Export of 3 May\n\n{text}\n\n".encode(),
    "lines of spaces": lambda text: (text.replace("\n", "\n   \n", 1) + " \n ").encode(),
    "ids as floats": lambda text: each_cell(text, r"^(\d+)$", r"\1.0").encode(),
    "times with a zone": lambda text: each_cell(text, r" (\d\d:\d\d:\d\d)$", r"T\1+00:00").encode(),
}
ENCODINGS = {"utf-16 with tabs": "utf-16", "latin-1": "latin-1"}


def encoding_of(form):
    """The setting that a user with such files gives."""
    return ENCODINGS.get(form, "utf-8")
