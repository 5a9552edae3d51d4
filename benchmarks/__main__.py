"""Run the benchmarks, or those that are named, and write results/benchmarks.csv."""

import pkgutil
from functools import partial
from pathlib import Path

from benchmarks.measure import Measured, in_own_process
from benchmarks.options import RESULTS, parsed, scratch_folder

BENCHMARKS = {
    "ingest": "ingest:run",
    "tokenize": "cocoa:one_arm",
    "tokenize_sweep": "cocoa:sweep",
    "train": "model:train",
    "extract": "model:extract",
    "probes": "probes:run",
    "resampling": "resampling:run",
    "notes_train": "notes_train:run",
}
# The least ratio for each row. A benchmark may give further rows, against other baselines.
TARGETS = {
    "ingest": 5,
    "tokenize": 5,
    "tokenize_sweep": 10,
    "train": 1.5,
    "train_unpadded": 1,
    "extract": 3,
    "probes": 5,
    "resampling": 200,
    "notes_train": 5,
}
COLUMNS = ("name", "ours", "baseline", "ratio", "peak_mb")


def run(name: str, demo: Path | None, scratch: Path) -> list[Measured]:
    from benchmarks.inputs import Inputs

    return pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}")(Inputs(demo, scratch))


def main() -> None:
    # Each benchmark's process imports this module again, and some are timed from their start.
    from repbench.storage import write_csv

    options, rows = parsed("python -m benchmarks", __doc__, BENCHMARKS), []
    with scratch_folder() as scratch:
        for name in options.only:
            print(f"Running {name}", flush=True)
            # In a process of its own, so that the peak memory is its own.
            for measured in in_own_process(partial(run, name, options.demo, scratch)):
                ratio, target = measured.baseline / measured.ours, TARGETS.get(measured.name)
                verdict = f", which {'meets' if ratio >= target else 'MISSES'} {target}x" if target else ""
                times = f"{measured.ours:.4g} s against {measured.baseline:.4g} s"
                print(f"{measured.name}: {times}. {ratio:.2f}x{verdict}. Peak {measured.peak_mb:.0f} MB", flush=True)
                rows.append({"ratio": ratio, **measured._asdict()})
            write_csv(rows, COLUMNS, RESULTS / "benchmarks.csv", "benchmarks")


if __name__ == "__main__":
    main()
