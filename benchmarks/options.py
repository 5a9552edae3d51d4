"""The options and the scratch folder of the commands that run benchmarks."""

import argparse
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

RESULTS = Path("results")


def parsed(program: str, description: str | None, names: Iterable[str]) -> argparse.Namespace:
    parser, test_data = argparse.ArgumentParser(program, description=description), os.environ.get("REPBENCH_TEST_DATA")
    parser.add_argument("--only", nargs="+", choices=list(names), default=list(names))
    parser.add_argument(
        "--demo",
        type=Path,
        default=Path(test_data, "mimic-iv-demo") if test_data else None,
        help="the raw MIMIC-IV demo. Without it or REPBENCH_TEST_DATA, it is downloaded",
    )
    return parser.parse_args()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Beside the results, since the system's temporary folder may be small, or in memory."""
    RESULTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=RESULTS.resolve()) as folder:
        yield Path(folder)
