"""Run Snakemake as a user does."""

import os
import re
import subprocess
import sys
import time
from collections import Counter

from helpers.hospitals import ROOT, plan

# The run behind the `results` fixture, and its counts.
TINY = plan(size="tiny", shards=2)
N_ARMS, N_EXPERIMENTS = len(TINY.arms), len(TINY.experiments)
N_TOKENIZATIONS = len({TINY.tokenization_of(arm) for arm in TINY.arms})
N_GRID_RATES = len(TINY.settings.chosen_size.learning_rates["packed"])


# Two arms of one tokenization, neither with a search.
SMALL = {
    "experiments": "[small]",
    "experiment_definitions": "{small: {arms: [discrete_none, soft_rope], reference: discrete_none}}",
    "synthetic": "{patients: 150}",
}


def command(folder, *arguments, root=ROOT, **config):
    settings = [f"{key}={value}" for key, value in {"size": "tiny", **config}.items()]
    where = ["--snakefile", root / "Snakefile", "--directory", folder]
    cores = [] if "--profile" in arguments else ["--cores", "2", "--scheduler", "greedy"]
    return [sys.executable, "-m", "snakemake", *arguments, *where, *cores, "--config", *settings]


def environment(root=ROOT):
    """The tests must go the same way on a machine with a GPU."""
    path = os.pathsep.join(filter(None, [str(root / "src"), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""}


def snakemake(folder, *arguments, root=ROOT, **config):
    arguments = command(folder, *arguments, root=root, **config)
    return subprocess.run(arguments, capture_output=True, text=True, cwd=root, env=environment(root))


def succeeded(result):
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result.stdout + result.stderr


def jobs_to_run(folder, *targets, **config):
    output = succeeded(snakemake(folder, *targets, "--dry-run", **config))
    return Counter(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))


def failure(result):
    assert result.returncode != 0
    assert "Traceback" not in result.stdout + result.stderr
    return result.stdout + result.stderr


def wait_for(condition, process=None, seconds=600, pause=0.05):
    """The limit only ends a test that would otherwise hang."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return found


def text_of(path):
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


def snakemakes_logs(folder):
    return "".join(map(text_of, sorted((folder / ".snakemake/log").glob("*.log"))))


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
