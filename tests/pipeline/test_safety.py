"""A run loses nobody's files: inputs among the results, files that we didn't make, and a second run."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from base64 import urlsafe_b64encode
from pathlib import Path

import pytest
import yaml

from helpers.hospitals import ROOT, write_site
from helpers.workflow import command, environment, failure, snakemake, succeeded, wait_for, write
from repbench.cli import main
from repbench.errors import RepbenchError
from repbench.pipeline.planning.run import RunPlan
from repbench.pipeline.provenance import Provenance
from repbench.pipeline.safety import foreign_files, lock_results

FEW = {"synthetic": "{patients: 20}"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def planned(**settings):
    config = yaml.safe_load((ROOT / "config/config.yaml").read_text())
    merged = {key: config[key] | value if isinstance(value, dict) else value for key, value in settings.items()}
    return RunPlan.from_config(config | merged, ROOT, [Path.cwd()])


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    "key",
    ["data", "transfer_data", "site", "transfer_site", "notes", "notes_labels", "notes_bert", "outcomes", "notes_arms"],
)
def test_an_input_named_inside_the_results_is_refused(here, key, is_linked):
    given = str(write(here / ("scratch" if is_linked else "results") / "mine"))
    if is_linked:
        (here / "results").symlink_to("scratch")
    nested = {
        "outcomes": {"own": {"kind": "labels", "file": given}},
        "notes_arms": {"own": {"model": "han", "vectors": given}},
    }
    with pytest.raises(RepbenchError, match=rf"^{key}\S*: .*mine is inside .*results"):
        planned(**{key: nested.get(key, given)})


def test_a_shard_that_links_into_the_results_is_refused(here, simulated_meds):
    shard = shutil.copytree(simulated_meds, here / "ward") / "data/0.parquet"
    (here / "results").mkdir()
    shard.symlink_to(shard.rename(here / "results/0.parquet"))
    with pytest.raises(RepbenchError, match=r"0\.parquet, which is .*results/0\.parquet, is inside"):
        planned(data="ward")


def test_a_code_map_inside_the_results_is_refused(here):
    write(here / "results/map.yaml", "lab: {sodium: [50983]}")
    site = write_site(here / "site.yaml", code_maps={"own": ["results/map.yaml"]})
    with pytest.raises(RepbenchError, match=r"site: .*map\.yaml is inside"):
        planned(site=str(site))


def test_data_may_hold_the_results_only_where_no_tables_are_looked_for(here, simulated_meds):
    shutil.copytree(simulated_meds, here, dirs_exist_ok=True)
    assert planned(data=".").plan.source.folder == here
    os.chdir(here / "data")
    for folder in (".", ".."):
        with pytest.raises(RepbenchError, match="would read its own output"):
            planned(data=folder)


def test_our_own_download_and_notes_are_no_such_input(here):
    write(here / "results/download/mimic-iv-demo/LICENSE.txt")
    write(here / "results/notes/synthetic/noteevents.parquet")
    run = planned(data="mimic-iv-demo")
    assert (run.plan.source.is_downloaded, run.notes.source.kind) == (True, "synthetic")


@pytest.fixture
def provenance(tmp_path):
    return Provenance(tmp_path / "results")


def test_a_file_is_ours_only_as_our_job_left_it(provenance):
    output = write(provenance.results / "tables/metrics.csv", "ours")
    assert foreign_files(provenance, output) == [output]
    provenance.begin([output])
    assert foreign_files(provenance, output) == []
    provenance.finish([output], [])
    os.utime(output, (0, 0))
    assert foreign_files(provenance, output) == []
    assert foreign_files(provenance, write(output, "mine")) == [output]


def test_a_file_in_the_place_of_a_failed_jobs_output_is_not_ours(provenance):
    output = provenance.results / "report.html"
    provenance.finish([output], [])
    assert foreign_files(provenance, write(output)) == [output]


def test_a_file_added_to_our_folder_is_not_ours(provenance):
    folder = write(provenance.results / "meds/data/0.parquet").parents[1]
    provenance.finish([folder], [])
    write(folder / ".DS_Store")
    assert foreign_files(provenance, folder) == []
    added = write(folder / "data/1.parquet")
    assert foreign_files(provenance, folder) == [added]


def test_the_first_releases_metadata_tells_its_files_from_later_ones(provenance):
    ours, ended = write(provenance.results / "meds/0.parquet"), 1e9
    name = urlsafe_b64encode(b"results/meds").decode()
    metadata = write(provenance.results / "ledger/metadata" / name, json.dumps({"endtime": ended}))
    assert foreign_files(provenance, ours.parent) == []  # As after a copy without times.
    for path in (ours, metadata):
        os.utime(path, (ended, ended))
    added = write(provenance.results / "meds/1.parquet")
    assert foreign_files(provenance, ours.parent) == [added]


def test_the_lock_ends_with_its_process(tmp_path):
    program = "import pathlib, repbench.pipeline.safety as s\nwith s.lock_results(pathlib.Path()): input('held\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", program], cwd=tmp_path, env=environment(), **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(RepbenchError, match="Another run is using"), lock_results(tmp_path):
            pass
        holder.kill()
    with lock_results(tmp_path) as has_locks:
        assert has_locks


def test_init_and_export_replace_no_dangling_link(tmp_path):
    link = tmp_path / ".gitignore"
    link.symlink_to("unmounted")
    main(["init", str(tmp_path)])
    with pytest.raises(SystemExit, match="exists"):
        main(["export", "any", "-o", str(link)])
    assert link.readlink() == Path("unmounted")


@pytest.mark.workflow
def test_a_run_leaves_the_users_files_as_they_were(tmp_path, simulated_meds):
    data = shutil.copytree(simulated_meds, tmp_path / "results/meds")
    config, before = write(tmp_path / "results/study.yaml", "seeds: [1]"), contents(data)
    assert "results/meds is inside" in failure(snakemake(tmp_path, "all", "--dry-run", data="results/meds"))
    assert "study.yaml is inside" in failure(snakemake(tmp_path, "all", "--configfile", config))
    for option in ("--forceall", "--delete-all-output"):
        assert "would delete results/meds/data/0.parquet" in failure(snakemake(tmp_path, "results/meds", option))
    assert contents(data) == before


@pytest.mark.workflow
def test_a_run_closes_its_folder_keeps_a_second_out_and_goes_on_after_a_kill(tmp_path):
    results, target = tmp_path / "results", "results/cohort/admissions.parquet"
    results.mkdir()
    results.chmod(0o777)
    options = {"env": environment(), "stderr": subprocess.DEVNULL, "start_new_session": True, "umask": 0}
    with subprocess.Popen(command(tmp_path, target, **FEW), **options) as first:
        try:
            wait_for((results / "meds").exists, first, pause=0.005)
            os.killpg(first.pid, signal.SIGSTOP)
            before = contents(results)
            assert "Another run is using" in failure(snakemake(tmp_path, "results/preflight.html", size="demo"))
            succeeded(snakemake(tmp_path, target, "--dry-run", **FEW))
            assert contents(results) == before
        finally:
            os.killpg(first.pid, signal.SIGKILL)
    succeeded(snakemake(tmp_path, target, **FEW))
    paths = (results, tmp_path / ".snakemake", results / "meds", tmp_path / target)
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o700, 0o600]
