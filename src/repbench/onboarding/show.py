"""`repbench show`: print one admission's stored timeline under several arms, side by side."""

import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.settings import Settings
from repbench.config.time_encodings import MINUTE
from repbench.errors import RepbenchError, suggest
from repbench.io.frames import read_frame
from repbench.onboarding.draft import printable
from repbench.onboarding.token_text import describe_events
from repbench.pipeline.run_records import latest_record

LATER_EVENTS_SHOWN = 5
MIN_COLUMN_WIDTH, GUTTER = 22, " | "


def show_timeline(results: Path, admission_id: int, arms: Sequence[str], show_all: bool = False) -> str:
    """A table with a row for each event and a column for each arm, divided at the last prediction time."""
    data_name, settings = _latest_run(results)
    for name in arms:
        if name not in settings.arms:
            raise RepbenchError(f"--arms: the latest run defines no arm '{name}'. {suggest(name, settings.arms)}")
        if settings.arms[name].history == "patient":
            raise RepbenchError(f"--arms: {name} reads whole histories, and this shows one admission. Choose another.")
    admission, events = _admission(results, admission_id)
    hours = max(settings.observation_hours)
    is_known = (pl.col("slot") <= BODY_SLOT) & (pl.col("offset") <= microseconds(hours))
    events = events.with_columns(known=is_known)
    columns = {name: describe_events(results, name, settings, admission, events) for name in arms}

    known_events = len(events.filter("known"))
    rows = [
        [_clock(event["offset"]), _event_text(event), *(cells[number] for cells in columns.values())]
        for number, event in enumerate(events.to_dicts())
    ]
    shown = rows if show_all else rows[: known_events + LATER_EVENTS_SHOWN]
    header = ["h:mm", "Event", *columns]
    widths = _widths([header, *shown], shutil.get_terminal_size((160, 24)).columns)
    total = sum(widths) + len(GUTTER) * (len(widths) - 1)
    lines = [
        f"An admission of the data {data_name}, in the {admission['split']} split, with {len(events):,} events.",
        *_lines([header], widths),
        "-" * total,
        *_lines(shown[:known_events], widths),
        f" prediction time, {hours:g} h: probes see only what is above ".center(total, "="),
        *_lines(shown[known_events:], widths),
    ]
    if len(shown) < len(rows):
        lines.append(f"and {len(rows) - len(shown):,} more; --all prints them")
    return "\n".join(map(printable, lines))


def _latest_run(results: Path) -> tuple[str, Settings]:
    if not (record := latest_record(results)):
        raise RepbenchError(f"{results / 'runs'} holds no record of a run. Run the workflow, or give its --directory.")
    return record["data"], Settings.parse(record["config"], f"The config of the latest run in {results / 'runs'}")


def _admission(results: Path, admission_id: int) -> tuple[dict[str, Any], pl.DataFrame]:
    """An admission's row, and its events with their codes' names, roles and families."""
    cohort = results / "cohort"
    shards = sorted((cohort / "events").glob("[!.]*.parquet"))
    if not shards or not (cohort / "admissions.parquet").is_file():
        raise RepbenchError(f"{cohort} holds no events yet. Make results/preflight.html first.")
    found = read_frame(cohort / "admissions.parquet", "admissions").filter(admission_id=admission_id)
    by_shard = (pl.scan_parquet(path, glob=False).filter(admission_id=admission_id).collect() for path in shards)
    events = None if found.is_empty() else next((rows for rows in by_shard if len(rows)), None)
    if events is None:
        raise RepbenchError(
            "That admission is not in the cohort, or its events are not made yet. Give an admission_id from "
            f"{cohort / 'admissions.parquet'}, which holds those that models are pretrained on."
        )
    codes = read_frame(cohort / "codes.parquet", "codes")
    return found.row(0, named=True), events.drop("code").hstack(codes[events["code"].to_numpy()])


def _clock(offset: int) -> str:
    """Microseconds since admission, as hours and minutes.

    >>> _clock(1505 * MINUTE), _clock(-MINUTE)
    ('25:05', '-0:01')
    """
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    return f"{'-' if offset < 0 else ''}{hours}:{minutes:02}"


def _event_text(event: Mapping[str, Any]) -> str:
    value = "" if event["value"] is None else f" = {event['value']:g}"
    # Earlier formats of the table of codes have no descriptions.
    return event["code"] + value + (f" ({event['description']})" if event.get("description") else "")


def _widths(rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """Each column's width. The widest are narrowed until the table fits in `room` characters."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + len(GUTTER) * (len(widths) - 1) > room and max(widths) > MIN_COLUMN_WIDTH:
        widths[widths.index(max(widths))] -= 1
    return widths


def _lines(rows: Sequence[Sequence[str]], widths: Sequence[int]) -> Iterator[str]:
    """The table's lines, with each cell wrapped to its column's width."""
    for row in rows:
        wrapped = (textwrap.wrap(cell, width, subsequent_indent="  ") for cell, width in zip(row, widths, strict=True))
        for first, *parts in zip_longest(*wrapped, fillvalue=""):
            cells = (part.ljust(width) for part, width in zip(parts, widths[1:], strict=True))
            yield GUTTER.join([first.rjust(widths[0]), *cells]).rstrip()
