"""The benchmarks' data. Each piece is made when it is first needed, and later benchmarks find it."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
from isal import igzip

from benchmarks import stages
from benchmarks.measure import CORES
from repbench.io.files import atomic_write
from repbench.io.headers import open_bytes
from repbench.io.timelines import Timelines
from repbench.pipeline.planning.events import Plan
from repbench.sources.download import download
from repbench.sources.mimic.events import DOWNLOAD
from repbench.sources.mimic.tables import checked_tables
from repbench.sources.source import DEMO_FOLDER

# The demo holds about 0.9 million events.
COPIES = 11
IDS, ID_STEP = ("subject_id", "hadm_id", "stay_id"), 100_000_000


@dataclass(frozen=True)
class Inputs:
    given_demo: Path | None
    scratch: Path

    def demo(self) -> Path:
        folder = self.given_demo or Path(DEMO_FOLDER)
        if not (self.given_demo or folder.exists()):
            download(stages.planned().settings.demo_url or DOWNLOAD.url, DOWNLOAD.files, folder)
        return folder.resolve()

    def tiled(self, copies_of_chartevents: int = COPIES) -> Path:
        """Raw tables in which each of the demo's patients comes several times, under other ids."""
        folder = self.scratch / f"tiled-{copies_of_chartevents}"
        if not folder.exists():
            with atomic_write(folder) as partial:
                for table, path in checked_tables(self.demo()).items():
                    copies = copies_of_chartevents if table == "icu/chartevents" else COPIES
                    tile(path, partial / f"{table}.csv.gz", copies)
        return folder

    def tiled_plan(self) -> Plan:
        """With as many shards for each core, as a large dataset nearly has. By default this one would get three."""
        return stages.planned(self.tiled(), shards=2 * CORES)

    def tiled_meds(self) -> Path:
        if not (folder := self.scratch / "tiled-meds").exists():
            stages.ingest(self.tiled_plan(), folder)
        return folder

    def demo_timelines(self, arm: str, admissions: int | None = None) -> Timelines:
        plan, meds, results = stages.planned(self.demo()), self.scratch / "demo-meds", self.scratch / "demo"
        if not meds.exists():
            stages.ingest(plan, meds)
        (work := stages.tokenizing(plan, meds, [arm], results)).run()
        (file,) = work.timeline_files(arm)
        return Timelines([pa.ipc.open_file(file.read_bytes()).read_all()[:admissions]], Timelines.open([file]).layout)


def tile(source: Path, target: Path, copies: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_bytes(source) as file:
        rows = pl.read_csv(file.read(), infer_schema=False)
    ids = pl.col([name for name in rows.columns if name.lower() in IDS]).cast(pl.Int64)
    with igzip.open(target, "wb", compresslevel=3) as file:
        for copy in range(copies):
            file.write(rows.with_columns(ids + copy * ID_STEP).write_csv(include_header=not copy).encode())
