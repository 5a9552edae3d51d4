"""The lock file, the conda environments, and the package installed outside its checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import polars as pl
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from helpers.hospitals import ROOT
from helpers.workflow import SMALL, succeeded
from repbench.cli import main

LOCK = (ROOT / "requirements.lock").read_text().split()
PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--quiet"]


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_the_conda_environments_pin_what_the_lock_file_pins(name):
    packages = yaml.safe_load((ROOT / "envs" / f"{name}.yaml").read_text())["dependencies"][-1]["pip"]
    assert [line for line in packages if not line.startswith("--")] == LOCK, "run: make envs"


def test_the_lock_file_meets_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = {canonicalize_name(name): version for name, version in (line.split("==") for line in LOCK)}
    for wanted in map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["dev"]]):
        assert pinned[canonicalize_name(wanted.name)] in wanted.specifier


@pytest.mark.parametrize("name", ["snakemake", "snakemake-executor-plugin-slurm", "torch", "transformers"])
def test_a_library_whose_internals_we_use_ends_at_the_minor_version_that_we_test(name):
    declared = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    (wanted,) = (requirement for requirement in declared if requirement.name == name)
    locked = Version(dict(line.split("==") for line in LOCK)[name])
    assert f"{locked.major}.{locked.minor + 1}" not in wanted.specifier


def test_a_failed_build_of_flash_attn_does_not_stop_the_install(tmp_path):
    for name, body in {"nvcc": "true", "python": 'case "$*" in *flash-attn*) exit 1;; esac'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o700)
    script, path = ROOT / "envs" / "gpu.post-deploy.sh", f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["bash", script], env={"PATH": path}, capture_output=True, text=True)
    assert "flash-attn did not build" in succeeded(result)


def test_init_overwrites_nothing(tmp_path, capsys):
    main(["init", str(tmp_path)])
    (tmp_path / "config" / "config.yaml").write_text("size: paper")
    (tmp_path / "profiles" / "slurm" / "config.yaml").unlink()
    main(["init", str(tmp_path)])
    assert (tmp_path / "config" / "config.yaml").read_text() == "size: paper"
    assert "executor: slurm" in (tmp_path / "profiles" / "slurm" / "config.yaml").read_text()
    assert f"Kept {tmp_path}/config/config.yaml" in capsys.readouterr().out


def run(*arguments, folder):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return succeeded(subprocess.run(arguments, cwd=folder, env=clean, capture_output=True, text=True))


def install(tmp_path, requirement):
    """A new environment that borrows this one's libraries, but not its link to the checkout."""
    folder = tmp_path / "environment"
    venv.create(folder)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(folder / "bin" / "python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", requirement, folder=tmp_path)
    run(folder / "bin" / "repbench", "init", "study", folder=tmp_path)
    config = tmp_path / "study" / "config" / "config.yaml"
    config.write_text(config.read_text().replace("size: demo", "size: tiny"))
    return folder / "bin" / "repbench"


def record_in(results):
    (path,) = (results / "runs").iterdir()
    return json.loads(path.read_text())


@pytest.mark.workflow
def test_a_wheel_does_the_main_job(tmp_path):
    run(*PIP, "wheel", *OFFLINE, ROOT, folder=tmp_path)
    repbench, study = install(tmp_path, *tmp_path.glob("*.whl")), tmp_path / "study"
    (study / "small.yaml").write_text(
        "".join(f"{key}: {value}\n" for key, value in (SMALL | {"baselines": "[trees]"}).items())
    )
    arguments = [repbench, "run", "all", "--cores", "2", "--directory", "out", "--configfile", "small.yaml"]
    assert "bundled/profiles/default" in run(*arguments, folder=study)
    assert set(pl.read_csv(study / "out/results/tables/metrics.csv")["arm"]) == {"discrete_none", "soft_rope", "trees"}
    assert (study / "out/results/figures/small_sweep.pdf").exists()
    assert record_in(study / "out/results")["config"]["size"] == "tiny"
    run(
        repbench.with_name("python"),
        "-m",
        "pip",
        "install",
        *OFFLINE,
        "--ignore-installed",
        *tmp_path.glob("*.whl"),
        folder=tmp_path,
    )
    assert "Nothing to be done" in run(*arguments, "--dry-run", folder=study)


@pytest.mark.workflow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_an_install_from_a_git_url_runs_and_knows_its_commit(tmp_path):
    repbench, study = install(tmp_path, f"git+{ROOT.as_uri()}"), tmp_path / "study"
    run(repbench, "run", "results/cohort/labels.parquet", "--cores", "2", folder=study)
    assert record_in(study / "results")["commit"] == run("git", "rev-parse", "HEAD", folder=ROOT).strip()
