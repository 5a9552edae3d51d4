"""Run the benchmarks, or those that are named, and write results/benchmarks.csv."""

import pkgutil
from functools import partial

from benchmarks.inputs import Inputs
from benchmarks.measure import in_own_process
from benchmarks.options import RESULTS, parsed, scratch_folder
from repbench.io.storage import write_csv

BENCHMARKS = {
    "ingest": "ingest:run",
    "tokenize": "cocoa:one_arm",
    "tokenize_sweep": "cocoa:sweep",
    "train": "model:train",
    "extract": "model:extract",
    "generate": "generation:run",
    "probes": "probes:run",
    "trees": "trees:run",
    "resampling": "resampling:run",
    "notes_train": "notes_train:run",
    "workflow": "workflow:run",
}
# The least ratio for each row. A benchmark may give further rows, against other baselines.
TARGETS = {
    "ingest": 2.5,
    "tokenize": 4.5,
    "tokenize_sweep": 10,
    "train": 1.5,
    "train_unpadded": 1.5,
    "extract": 3,
    "generate": 5,
    "probes": 5,
    "trees": 5,
    "resampling": 100,
    "notes_train": 5,
    "workflow": 2,
}
COLUMNS = ("name", "ours", "baseline", "ratio", "peak_mb")


def main() -> None:
    options, rows = parsed("python -m benchmarks", __doc__, BENCHMARKS), []
    with scratch_folder() as scratch:
        for name in options.only:
            print(f"Running {name}", flush=True)
            work = pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}")
            # In a process of its own, so that the peak memory is its own.
            for measured in in_own_process(partial(work, Inputs(options.demo, scratch))):
                ratio, target = measured.baseline / measured.ours, TARGETS.get(measured.name)
                verdict = f", which {'meets' if ratio >= target else 'MISSES'} {target}x" if target else ""
                times = f"{measured.ours:.4g} s against {measured.baseline:.4g} s"
                print(f"{measured.name}: {times}. {ratio:.2f}x{verdict}. Peak {measured.peak_mb:.0f} MB", flush=True)
                rows.append({"ratio": ratio, **measured._asdict()})
            write_csv(rows, COLUMNS, RESULTS / "benchmarks.csv", "benchmarks")


if __name__ == "__main__":
    main()
