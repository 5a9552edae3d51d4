"""The benchmarks' data. Each piece is made when it is first needed, and later benchmarks find it."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from isal import igzip

from benchmarks import stages
from benchmarks.measure import CORES
from benchmarks.tokenizing import Tokenizing
from repbench.cohort.admissions import build_cohort
from repbench.cohort.events import StoredShards, code_table
from repbench.cohort.sample_events import SampleEvents
from repbench.cohort.samples import Sampling, build_samples
from repbench.io.files import atomic_write
from repbench.io.headers import open_bytes
from repbench.io.timelines import Timelines
from repbench.pipeline.planning.events import Plan
from repbench.sources.download import download
from repbench.sources.mimic.events import DOWNLOAD
from repbench.sources.mimic.tables import checked_tables
from repbench.sources.source import DEMO_FOLDER
from repbench.tokens.apply import Window, tokenize_samples
from repbench.tokens.tokenizer import Tokenizer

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

    def demo_timelines(self, arm: str) -> Timelines:
        return Timelines.open(self._tokenized_demo(arm).timeline_files(arm))

    def demo_early_timelines(self, arm: str, count: int) -> Timelines:
        """The timelines of the first patients' samples."""
        work, settings = self._tokenized_demo(arm), stages.planned(self.demo()).settings
        cohort = build_cohort(work.meds, work.coding, work.pretraining_hours)
        sampling = Sampling.of(work.meds, **settings.sampling)
        samples = build_samples(cohort.stays, cohort.patients, cohort.descriptions, sampling)
        first = samples.sort("subject_id", "admission_id").head(count)
        events = SampleEvents(first, StoredShards(work.event_files()), code_table(cohort.descriptions))
        tokenizer = Tokenizer.load(work.tokenizer_file(arm))
        tables = tokenize_samples(tokenizer, events, Window(**settings.window))
        return Timelines(list(tables), tokenizer.vocabulary.layout)

    def _tokenized_demo(self, arm: str) -> Tokenizing:
        plan, meds = stages.planned(self.demo()), self.scratch / "demo-meds"
        if not meds.exists():
            stages.ingest(plan, meds)
        (work := stages.tokenizing(plan, meds, [arm], self.scratch / "demo")).run()
        return work


def tile(source: Path, target: Path, copies: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_bytes(source) as file:
        rows = pl.read_csv(file.read(), infer_schema=False)
    ids = pl.col([name for name in rows.columns if name.lower() in IDS]).cast(pl.Int64)
    with igzip.open(target, "wb", compresslevel=3) as file:
        for copy in range(copies):
            file.write(rows.with_columns(ids + copy * ID_STEP).write_csv(include_header=not copy).encode())
