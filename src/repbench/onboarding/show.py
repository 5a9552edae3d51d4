"""`repbench show`: one admission's stored timeline under several arms, side by side."""

import argparse
import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from repbench.cohort.events import BODY_SLOT, microseconds
from repbench.config.settings import Settings
from repbench.errors import RepbenchError, suggest
from repbench.io.frames import read_frame
from repbench.onboarding.draft import printable
from repbench.onboarding.spelling import spell_events
from repbench.pipeline.past_runs import latest_record
from repbench.tokens.time_gaps import MINUTE

EVENTS_AFTER_CUT = 5
NARROWEST, GUTTER = 22, " | "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("admission", type=int, help="an admission_id from results/cohort/admissions.parquet")
    parser.add_argument("--arms", nargs="+", required=True, metavar="ARM", help="the arms to set side by side")
    parser.add_argument("--directory", type=Path, default=Path(), help="the folder that holds results/ (default: .)")
    parser.add_argument(
        "--all", action="store_true", help=f"go on past the first {EVENTS_AFTER_CUT} events after the cut"
    )


def run(arguments: argparse.Namespace) -> str:
    results = arguments.directory / "results"
    data_name, settings = _latest_run(results)
    for name in arguments.arms:
        if name not in settings.arms:
            raise RepbenchError(f"--arms: the latest run defines no arm '{name}'. {suggest(name, settings.arms)}")
    admission, events = _admission(results, arguments.admission)
    is_known = (pl.col("slot") <= BODY_SLOT) & (pl.col("offset") <= microseconds(settings.observation_hours))
    events = events.with_columns(known=is_known)
    columns = {name: spell_events(results, name, settings.arms[name], admission, events) for name in arguments.arms}

    cut = len(events.filter("known"))
    rows = [
        [_clock(event["offset"]), _event(event), *(cells[number] for cells in columns.values())]
        for number, event in enumerate(events.to_dicts())
    ]
    shown = rows if arguments.all else rows[: cut + EVENTS_AFTER_CUT]
    header = ["h:mm", "Event", *columns]
    widths = _widths([header, *shown], shutil.get_terminal_size((160, 24)).columns)
    total = sum(widths) + len(GUTTER) * (len(widths) - 1)
    lines = [
        f"An admission of the data {data_name}, in the {admission['split']} split, with {len(events):,} events.",
        *_lines([header], widths),
        "-" * total,
        *_lines(shown[:cut], widths),
        f" the cut, {settings.observation_hours:g} h after admission: probes see only what is above ".center(
            total, "="
        ),
        *_lines(shown[cut:], widths),
    ]
    if len(shown) < len(rows):
        lines.append(f"and {len(rows) - len(shown):,} more; --all prints them")
    return "\n".join(map(printable, lines))


def _latest_run(results: Path) -> tuple[str, Settings]:
    if not (record := latest_record(results)):
        raise RepbenchError(f"{results / 'runs'} holds no record of a run. Run the workflow, or give its --directory.")
    return record["data"], Settings.parse(record["config"], f"The config of the latest run in {results / 'runs'}")


def _admission(results: Path, admission_id: int) -> tuple[dict[str, Any], pl.DataFrame]:
    """Its row, and its events with their codes' names, roles and families."""
    cohort = results / "cohort"
    shards = sorted((cohort / "events").glob("[!.]*.parquet"))
    if not shards or not (cohort / "admissions.parquet").is_file():
        raise RepbenchError(f"{cohort} holds no events yet. Make results/preflight.html first.")
    found = read_frame(cohort / "admissions.parquet", "admissions").filter(admission_id=admission_id)
    of_shards = (pl.scan_parquet(path, glob=False).filter(admission_id=admission_id).collect() for path in shards)
    events = None if found.is_empty() else next((own for own in of_shards if len(own)), None)
    if events is None:
        raise RepbenchError(
            "That admission is not in the cohort, or its events are not made yet. Give an admission_id from "
            f"{cohort / 'admissions.parquet'}, which holds those that last until the cut."
        )
    codes = read_frame(cohort / "codes.parquet", "codes")
    return found.row(0, named=True), events.drop("code").hstack(codes[events["code"].to_numpy()])


def _clock(offset: int) -> str:
    """
    >>> _clock(1505 * MINUTE), _clock(-MINUTE)
    ('25:05', '-0:01')
    """
    hours, minutes = divmod(abs(offset) // MINUTE, 60)
    return f"{'-' if offset < 0 else ''}{hours}:{minutes:02}"


def _event(event: Mapping[str, Any]) -> str:
    return event["code"] + ("" if event["value"] is None else f" = {event['value']:g}")


def _widths(rows: Sequence[Sequence[str]], room: int) -> list[int]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + len(GUTTER) * (len(widths) - 1) > room and max(widths) > NARROWEST:
        widths[widths.index(max(widths))] -= 1
    return widths


def _lines(rows: Sequence[Sequence[str]], widths: Sequence[int]) -> Iterator[str]:
    for row in rows:
        wrapped = (textwrap.wrap(cell, width, subsequent_indent="  ") for cell, width in zip(row, widths, strict=True))
        for first, *parts in zip_longest(*wrapped, fillvalue=""):
            cells = (part.ljust(width) for part, width in zip(parts, widths[1:], strict=True))
            yield GUTTER.join([first.rjust(widths[0]), *cells]).rstrip()
