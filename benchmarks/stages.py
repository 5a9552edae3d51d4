"""The workflow's stages without Snakemake: the calls of its scripts, with the same files between them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.measure import CORES
from repbench.cohort.admissions import build_cohort
from repbench.cohort.events import code_table, shard_events
from repbench.config.yaml_files import read_yaml
from repbench.frames import read_frame, write_frame
from repbench.plan import Plan
from repbench.sources.layout import read_codes
from repbench.sources.mimic import add_mimic
from repbench.sources.writer import writing_meds
from repbench.timelines import write_timelines
from repbench.tokens import apply
from repbench.tokens.counts import COUNTED_COLUMNS, TrainingCounts, count_training
from repbench.tokens.fit import fit_tokenizer
from repbench.tokens.tokenizer import Tokenizer

CONFIG = Path(__file__).parents[1] / "config"
DATA = "benchmark"


def planned(data: Path | str = "synthetic", **changes: object) -> Plan:
    config = read_yaml(CONFIG / "config.yaml") | {"data": str(data), "size": "paper", **changes}
    return Plan.of(config, CONFIG, [Path.cwd()])


def ingest(plan: Plan, meds: Path) -> None:
    assert plan.source.folder
    with writing_meds(meds, DATA, len(plan.shards), plan.settings.split_seed, threads=CORES) as writer:
        add_mimic(writer, plan.source.folder, drop_missing_storetime=False)


def tokenize(plan: Plan, meds: Path, arms: Sequence[str], results: Path) -> None:
    join(plan, meds, results)
    tokenize_joined(plan, arms, results)


def join(plan: Plan, meds: Path, results: Path) -> None:
    """The cohort and its events. Shards go side by side, as their jobs would."""
    coding = plan.site.coding
    cohort = build_cohort(meds, coding, plan.settings.observation_hours)
    admissions, codes = cohort.admissions, code_table(read_codes(meds), cohort.admissions, coding)
    write_frame(admissions, results / "admissions.parquet", "admissions", DATA)
    write_frame(codes, results / "codes.parquet", "codes", DATA)

    def link(shard: int) -> None:
        events, _ = shard_events(meds, shard, cohort.stays, admissions, codes, coding.duplicates == "drop")
        write_frame(events, event_files(plan, results)[shard], "events", DATA)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(link, plan.shards))


def tokenize_joined(plan: Plan, arms: Sequence[str], results: Path) -> None:
    admissions, codes = (read_frame(results / f"{name}.parquet", name) for name in ("admissions", "codes"))

    def fit(arm: str) -> None:
        spec = plan.tokenizations[plan.tokenization_of(arm)]
        fit_tokenizer(TrainingCounts.load(results / "counts"), spec, {}, 0).save(results / arm / "tokenizer.json", DATA)

    def encode(arm: str, shard: int) -> None:
        tokenizer = Tokenizer.load(results / arm / "tokenizer.json")
        events = read_frame(event_files(plan, results)[shard], "events", apply.TOKENIZED_COLUMNS)
        table, _ = apply.tokenize(tokenizer, events, admissions, codes, apply.Window(**plan.settings.window))
        write_timelines(table, tokenizer.vocabulary.layout, timeline_files(plan, arm, results)[shard], DATA)

    shards = (read_frame(path, "events", COUNTED_COLUMNS) for path in event_files(plan, results))
    count_training(shards, admissions, codes, "all").save(results / "counts", DATA)
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(fit, arms))
        list(pool.map(lambda job: encode(*job), product(arms, plan.shards)))


def event_files(plan: Plan, results: Path) -> list[Path]:
    return [results / "events" / f"{shard}.parquet" for shard in plan.shards]


def timeline_files(plan: Plan, arm: str, results: Path) -> list[Path]:
    return [results / arm / f"{shard}.arrow" for shard in plan.shards]
