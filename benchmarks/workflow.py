"""The paper's 28 arms at the tiny size, from nothing to the report, against the first release."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.inputs import Inputs
from benchmarks.measure import CORES, Measured, seconds

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "ef16719"
PEAK_MB = re.compile(r"with a peak of (\d+) MB")
PARTS = ("Snakefile", "config", "envs", "profiles", "src", "workflow")


def run(inputs: Inputs) -> list[Measured]:
    """Each side is a fresh copy on the same libraries, so that neither has compiled anything before."""
    ours, theirs = inputs.scratch / "ours", inputs.scratch / "first-release"
    ours.mkdir()
    for part in PARTS:
        copy = partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))
        (copy if (ROOT / part).is_dir() else shutil.copy)(ROOT / part, ours / part)
    subprocess.run(["git", "archive", "--output", f"{theirs}.tar", FIRST_RELEASE, *PARTS], cwd=ROOT, check=True)
    shutil.unpack_archive(f"{theirs}.tar", theirs)
    own, baseline = (seconds(partial(run_all, folder)) for folder in (ours, theirs))
    logs = "".join(log.read_text() for log in (ours / "results/logs").rglob("*.log"))
    return [Measured("workflow", own, baseline, max(map(float, PEAK_MB.findall(logs))))]


def run_all(folder: Path) -> None:
    command = [sys.executable, "-m", "snakemake", "all", "--cores", str(CORES), "--config", "size=tiny"]
    environment = os.environ | {"PYTHONPATH": str(folder / "src"), "CUDA_VISIBLE_DEVICES": ""}
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if ended.returncode or not (folder / "results/report.html").exists():
        raise RuntimeError(f"The run in {folder} failed:\n{ended.stderr[-3000:]}")
