"""Read a folder of either kind, as its writer's `SourceReading` says."""

from pathlib import Path

from repbench.sources.meds.events import add_meds
from repbench.sources.mimic.events import add_mimic
from repbench.sources.writer import MedsWriter


def add_source(writer: MedsWriter, kind: str, folder: Path, with_splits: bool = True) -> None:
    reading = writer.reading
    use_bounds = reading.bounded_results == "use_bound"
    if kind == "mimic":
        add_mimic(writer, folder, reading.missing_storetime == "drop", use_bounds)
    else:
        add_meds(writer, folder, reading.columns, with_splits, use_bounds)
