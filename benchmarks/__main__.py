"""Run the benchmarks, or those that are named, and write results/benchmarks.csv."""

import argparse
import importlib
import multiprocessing

from benchmarks.measure import Measured
from repbench.storage import write_csv

# The least ratio that each should reach.
TARGETS = {"notes_train": 5}
COLUMNS = ("name", "ours", "baseline", "ratio", "peak_mb")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    rows = []
    for name in parser.parse_args().only:
        # In a process of its own, so that the peak memory is its own.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            measured: Measured = pool.apply(importlib.import_module(f"benchmarks.{name}").run)
        ratio = measured.baseline / measured.ours
        verdict = "meets" if ratio >= TARGETS[name] else "MISSES"
        print(
            f"{name}: {measured.ours:.3g} s against {measured.baseline:.3g} s. {ratio:.1f}x {verdict} {TARGETS[name]}x"
        )
        rows.append({"name": name, "ratio": ratio, **measured._asdict()})
    write_csv(rows, COLUMNS, "results/benchmarks.csv", "synthetic")


if __name__ == "__main__":
    main()
