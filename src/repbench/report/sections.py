"""What a folded section of a page holds: text, printed tables, and figures made small enough to embed."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from repbench.report.printing import PrintedTable
from repbench.report.topic import Tables, Topic
from repbench.report.view import View

# A figure has a few colours and their blends with white. A palette of this size keeps the page small.
COLOURS = 64


@dataclass(frozen=True)
class Picture:
    description: str
    webp: str  # In Base64.


Block = str | PrintedTable | Picture


@dataclass(frozen=True)
class FilledSection:
    question: str
    blocks: Sequence[Block]


def picture(png: Path, description: str) -> Picture:
    packed = io.BytesIO()
    with Image.open(png) as image:
        image.convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(packed, "WEBP", lossless=True, method=2)
    return Picture(description, base64.b64encode(packed.getvalue()).decode())


def topic_blocks(topic: Topic, tables: Tables, view: View, figure: Path | None) -> Iterator[PrintedTable | Picture]:
    """The topic's figure, if it is given, and its tables that have rows."""
    if figure:
        yield picture(figure, topic.title.format(experiment=view.experiment))
    yield from (topic.print_table(name, tables, view) for name in topic.printed_tables if len(tables[name]))
