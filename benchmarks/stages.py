"""The workflow's first stages, as a config sets them up."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import CORES
from benchmarks.tokenizing import Tokenizing
from repbench.config.yaml_files import read_yaml
from repbench.pipeline.planning.events import Plan
from repbench.sources.layout import SPLITS
from repbench.sources.registry import add_source
from repbench.sources.writer import writing_meds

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
    return Tokenizing(meds, results, DATA, plan.shards, plan.site.coding, plan.settings.pretraining_hours, specs)


def made_up_samples(rng: np.random.Generator, count: int) -> pl.DataFrame:
    """One sample of each patient, in a random split. All its ids are its row."""
    ids = dict.fromkeys(("subject_id", "admission_id", "sample_id"), np.arange(count))
    split = rng.choice(SPLITS, count, p=[0.7, 0.1, 0.2])
    return pl.DataFrame({**ids, "prediction_time": datetime(2150, 1, 2), "split": split})
