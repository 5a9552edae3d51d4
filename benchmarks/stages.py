"""The workflow's first stages, as a config sets them up."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import CORES
from benchmarks.tokenizing import Tokenizing
from repbench.config.yaml_files import read_yaml
from repbench.pipeline.planning.events import Plan
from repbench.sources.registry import add_source
from repbench.sources.writer import writing_meds
from repbench.tokens.apply import Window

CONFIG = Path(__file__).parents[1] / "config"
DATA = "benchmark"


def planned(data: Path | str = "synthetic", **changes: object) -> Plan:
    config = read_yaml(CONFIG / "config.yaml") | {"data": str(data), "size": "paper", **changes}
    return Plan.from_config(config, CONFIG, [Path.cwd()])


def ingest(plan: Plan, meds: Path, **reading_changes: object) -> None:
    reading = plan.reading_of(plan).model_copy(update=reading_changes)
    with writing_meds(meds, DATA, len(plan.shards), plan.settings.split_seed, threads=CORES, reading=reading) as writer:
        add_source(writer, plan.source)


def tokenizing(plan: Plan, meds: Path, arms: Sequence[str], results: Path) -> Tokenizing:
    specs = {arm: plan.tokenizations[plan.tokenization_of(arm)] for arm in arms}
    return Tokenizing(meds, results, DATA, plan.shards, plan.site.coding, Window(**plan.settings.window), specs)
