"""From MEDS to timelines without Snakemake: the calls and imports of its scripts, with the same files between them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.measure import CORES
from repbench.cohort.admissions import build_cohort
from repbench.cohort.events import EventJoiner, StoredShards, code_table
from repbench.config.arms import Tokenization
from repbench.config.site import Coding
from repbench.io.frames import read_frame, write_frame
from repbench.io.timelines import write_timelines
from repbench.tokens.apply import tokenize
from repbench.tokens.counts import COUNTED_COLUMNS, TrainingCounts, count_training
from repbench.tokens.fit import fit_tokenizer
from repbench.tokens.tokenizer import Tokenizer

# The peers give every code a token and no minimum a bin of its own, and the answers must agree.
MIN_PATIENTS = 1


@dataclass(frozen=True)
class Tokenizing:
    meds: Path
    results: Path
    data_name: str
    shards: list[int]
    coding: Coding
    pretraining_hours: float
    specs: dict[str, Tokenization]  # By arm.

    def run(self) -> None:
        self.join()
        self.tokenize_joined()

    def join(self) -> None:
        """The cohort and its events. Shards go side by side, as their jobs would."""
        cohort = build_cohort(self.meds, self.coding, self.pretraining_hours)
        admissions, codes = cohort.admissions, code_table(cohort.descriptions)
        write_frame(admissions, self.results / "admissions.parquet", "admissions", self.data_name)
        write_frame(codes, self.results / "codes.parquet", "codes", self.data_name)
        joining = EventJoiner(self.meds, cohort.stays, codes, self.coding.duplicates == "drop")
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(partial(joining.write, data_name=self.data_name), self.shards, self.event_files()))

    def tokenize_joined(self) -> None:
        admissions, codes = (read_frame(self.results / f"{name}.parquet", name) for name in ("admissions", "codes"))
        stored = StoredShards(self.event_files())

        def fit(arm: str) -> None:
            tokenizer = fit_tokenizer(
                TrainingCounts.load(self.results / "counts"),
                self.specs[arm],
                {},
                0,
                MIN_PATIENTS,
                tied_minimum="shared_bin",
            )
            tokenizer.save(self.tokenizer_file(arm), self.data_name)

        def encode(arm: str, shard: int) -> None:
            tokenizer = Tokenizer.load(self.tokenizer_file(arm))
            table, _ = tokenize(tokenizer, stored.read(stored.paths[shard]), admissions, codes)
            write_timelines([table], tokenizer.vocabulary.layout, self.timeline_files(arm)[shard], self.data_name)

        shards = StoredShards(self.event_files(), COUNTED_COLUMNS)
        count_training(shards, admissions, codes, "all", MIN_PATIENTS).save(self.results / "counts", self.data_name)
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(fit, self.specs))
            list(pool.map(lambda job: encode(*job), product(self.specs, self.shards)))

    def event_files(self) -> list[Path]:
        return [self.results / "events" / f"{shard}.parquet" for shard in self.shards]

    def tokenizer_file(self, arm: str) -> Path:
        return self.results / arm / "tokenizer.json"

    def timeline_files(self, arm: str) -> list[Path]:
        return [self.results / arm / f"{shard}.arrow" for shard in self.shards]
