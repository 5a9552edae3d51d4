"""The `repbench` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from repbench.errors import RepbenchError
from repbench.onboarding.inspection import inspect


def workflow_folder() -> Path:
    """Inside the package when it came from a wheel, else the checkout."""
    package = Path(__file__).parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parents[1]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="repbench", description="Test how clinical events should become tokens.")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "print a dataset's code families and write a draft site file"
    inspecting = commands.add_parser("inspect", help=summary, description=summary)
    inspecting.add_argument("data", type=Path, help="a folder of MEDS or raw MIMIC-IV")
    inspecting.add_argument("-o", "--output", type=Path, help="where to write the draft (default: NAME.site.yaml)")
    given = parser.parse_args(arguments)
    try:
        output = given.output or Path(f"{given.data.resolve().name}.site.yaml")
        text = "\n".join(inspect(given.data, output, workflow_folder() / "config"))
        # A unit such as µmol/L must not fail on a terminal that has no µ.
        print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
    except RepbenchError as error:
        sys.exit(f"Error: {error}")
