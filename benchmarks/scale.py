"""Time and peak memory of the workflow's jobs, as the data grows tenfold. Writes results/scale_benchmarks.csv."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from benchmarks import stages, wide_fits
from benchmarks.inputs import COPIES, Inputs
from benchmarks.measure import CORES, in_own_process, require_agreement, seconds, timed
from benchmarks.options import RESULTS, parsed, scratch_folder
from benchmarks.peers import call
from repbench.io.frames import read_frame
from repbench.io.memory import unmapped_mb
from repbench.io.storage import write_csv
from repbench.io.timelines import CACHED_BLOCKS_IN_TRAINING, Timelines
from repbench.model.network import EventModel
from repbench.model.pretrain import examples_of, training_batches
from repbench.model.schedule import build_schedule
from repbench.model.settings import Training
from repbench.sources.synthetic.simulation import simulations
from repbench.tokens.tokenizer import Tokenizer

Row = dict[str, Any]

SIZES = (1, 10)
EVENTS = 10_000_000
MOST_GROWTH = 12
MOST_MB = {"synthetic": 4000, "chartevents": 4000, "probes": 8000, "trees": 6000}
COHORT_TARGETS = ("results/cohort/labels.parquet", "results/tables/concepts.csv", "results/tables/cohort_splits.csv")
ARM = "deciles_unfused"
HEAVY_CODE, HEAVY_SHARE = "VITAL//229999//units", 0.1
# Of these, 296,000 are in the training split.
MIMIC_ADMISSIONS = 423_000


def simulate(folder: Path, events: int) -> None:
    """MEDS files in which a tenth of the values belong to one code and hardly repeat, the worst case for quantiles."""
    (folder / "data").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number, simulation in enumerate(simulations(events, 0, events)):
        rows = simulation.run()
        is_heavy = pl.col("numeric_value").is_not_null() & pl.Series(rng.random(len(rows)) < HEAVY_SHARE)
        rows.with_columns(
            code=pl.when(is_heavy).then(pl.lit(HEAVY_CODE)).otherwise("code"),
            numeric_value=pl.when(is_heavy).then(rng.lognormal(0, 3, len(rows))).otherwise("numeric_value"),
        ).cast({"numeric_value": pl.Float32}).write_parquet(folder / "data" / f"{number}.parquet")
        if (events := events - len(rows)) <= 0:
            break


def jobs(data: Path, targets: list[str], directory: Path) -> Iterator[Row]:
    """Run Snakemake. A row for each rule, with the sum of its jobs' times and the largest of their peaks."""
    command: list[str | Path] = [Path(sys.executable).with_name("snakemake"), *targets, "--cores", str(CORES)]
    command += ["--snakefile", stages.CONFIG.parent / "Snakefile", "--directory", directory]
    total = seconds(partial(call, [*command, "--config", f"data={data}", "site=mimic_iv", "size=paper"]))
    logs, ended = directory / "results" / "logs", []
    for log in logs.rglob("*.log"):
        ((time, memory),) = re.findall(r"Done in (\S+) s, with a peak of (\d+) MB", log.read_text())
        ended.append((log.relative_to(logs).parts[0].removesuffix(".log"), float(time), float(memory)))
    table = pl.DataFrame(ended, ["stage", "seconds", "peak_mb"], orient="row")
    yield from table.group_by("stage").agg(pl.sum("seconds"), pl.max("peak_mb")).sort("stage").to_dicts()
    yield {"stage": "whole run", "seconds": total, "peak_mb": table["peak_mb"].max()}


def synthetic(inputs: Inputs, size: int) -> Iterator[Row]:
    data, directory = inputs.scratch / "simulated", inputs.scratch / "run"
    simulate(data, size * EVENTS)
    plan = stages.planned(data, site="mimic_iv")
    name = plan.tokenization_of(ARM)
    timelines = [f"results/tokens/{name}/{shard}.arrow" for shard in plan.shards]
    print(f"  {plan.source.estimated_rows:,.0f} events in {len(plan.shards)} shards", flush=True)
    yield from jobs(data, [*COHORT_TARGETS, f"results/audit/{name}.json"], directory)
    check_quantiles(directory / "results", name)
    for arm in (ARM, "discrete_tt"):
        training = Training.from_dict(plan.training(arm))
        time, memory = in_own_process(partial(load_an_epoch, [directory / file for file in timelines], training))
        yield {"stage": f"{training.sequences} loader", "seconds": time, "peak_mb": memory}
    shutil.rmtree(data)
    shutil.rmtree(directory)


def check_quantiles(results: Path, tokenization: str) -> None:
    code = read_frame(results / "cohort/codes.parquet", "codes")["code"].index_of(HEAVY_CODE)
    training = read_frame(results / "cohort/admissions.parquet", "admissions").filter(split="train")["admission_id"]
    events = pl.scan_parquet(results / "cohort/events/*.parquet")
    values = events.filter(pl.col("admission_id").is_in(training.implode()), code=code).select("value").collect()
    expected = np.quantile(values["value"].to_numpy().astype(np.float64), np.arange(1, 10) / 10).astype(np.float32)
    found = Tokenizer.load(results / "vocab" / tokenization / "tokenizer.json").breakpoints[HEAVY_CODE]
    require_agreement(f"Deciles of {len(values):,} values that differ from NumPy's", np.sum(expected != found), 0)


def load_an_epoch(files: list[Path], training: Training) -> tuple[float, float]:
    """The seconds, and the most memory that is not the mapped timelines."""

    def load() -> float:
        timelines, most = Timelines.open(files, CACHED_BLOCKS_IN_TRAINING), 0.0
        timelines.digest()
        with torch.device("meta"):
            model = EventModel(training.architecture, timelines.layout)
        for epoch, indices in build_schedule(timelines, training, 0).steps:
            list(training_batches(model, examples_of(epoch, indices), training, torch.device("cpu")))
            most = most if indices.start % 1000 else max(most, unmapped_mb())
        return most

    # Else the small files would come from the cache, and the large ones from the disk.
    for path in files:
        with path.open("rb") as file, Path(os.devnull).open("wb") as nowhere:
            shutil.copyfileobj(file, nowhere)
    return timed(load)


def chartevents(inputs: Inputs, size: int) -> Iterator[Row]:
    data, directory = inputs.tiled(size * COPIES), inputs.scratch / "run"
    print(f"  {(data / 'icu/chartevents.csv.gz').stat().st_size / 1e6:.0f} MB of gzipped chartevents", flush=True)
    yield from jobs(data, ["results/meds"], directory)
    shutil.rmtree(data)
    shutil.rmtree(directory)


def fitting(stage: str, cost: Callable[[Path, int], tuple[float, float]], inputs: Inputs, size: int) -> Iterator[Row]:
    time, memory = cost(inputs.scratch, MIMIC_ADMISSIONS * size // max(SIZES))
    yield {"stage": stage, "seconds": time, "peak_mb": memory}


SCENES: dict[str, Callable[[Inputs, int], Iterator[Row]]] = {
    "synthetic": synthetic,
    "chartevents": chartevents,
    "probes": partial(fitting, "probe", wide_fits.probing),
    "trees": partial(fitting, "trees", wide_fits.boosting),
}


def main() -> None:
    options, rows = parsed("python -m benchmarks.scale", __doc__, SCENES), []
    with scratch_folder() as scratch:
        for name in options.only:
            print(f"Running {name}", flush=True)
            small, large = (list(SCENES[name](Inputs(options.demo, scratch), size)) for size in SIZES)
            for before, after in zip(small, large, strict=True):
                growth = after["seconds"] / before["seconds"]
                rows.append(
                    {
                        "name": name,
                        "stage": after["stage"],
                        **{f"{key}_small": round(before[key], 1) for key in ("seconds", "peak_mb")},
                        **{f"{key}_large": round(after[key], 1) for key in ("seconds", "peak_mb")},
                        "growth": round(growth, 1),
                        "within_limits": growth <= MOST_GROWTH and after["peak_mb"] <= MOST_MB[name],
                    }
                )
                print(rows[-1], flush=True)
            write_csv(rows, list(rows[0]), RESULTS / "scale_benchmarks.csv", "benchmarks")


if __name__ == "__main__":
    main()
