"""Run Snakemake as a user does."""

import re
import subprocess
import sys
from collections import Counter

from support import ROOT


def snakemake(folder, *arguments, **config):
    command = [sys.executable, "-m", "snakemake", *arguments, "--snakefile", ROOT / "Snakefile", "--directory", folder]
    settings = [f"{key}={value}" for key, value in {"size": "tiny", **config}.items()]
    return subprocess.run([*command, "--cores", "2", "--config", *settings], capture_output=True, text=True)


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
