"""What a change reruns, by dry run on a finished run of all 28 arms."""

import json
import os
import re
import shutil
import subprocess

import polars as pl
import pytest
import torch

from helpers.hospitals import ROOT, write_site
from helpers.workflow import (
    N_ARMS,
    N_EXPERIMENTS,
    N_GRID_RATES,
    N_TOKENIZATIONS,
    TINY,
    failure,
    jobs_to_run,
    snakemake,
    succeeded,
)
from repbench.pipeline.status import status

pytestmark = pytest.mark.workflow

STAGES = (
    "meds",
    "cohort",
    "events",
    "samples",
    "labels",
    "vocabulary",
    "timelines",
    "sample_timelines",
    "search_trial",
    "train",
    "hidden_states",
    "probe",
    "evaluate",
)
FROM_PROBES = {"probe": N_ARMS, "evaluate": N_EXPERIMENTS}
FROM_STATES = {"hidden_states": N_ARMS, **FROM_PROBES}
FROM_TRAINING = {"search_trial": N_GRID_RATES, "train": N_ARMS, **FROM_STATES}
FROM_TIMELINES = {"timelines": N_TOKENIZATIONS, **FROM_TRAINING}
FROM_SAMPLE_TIMELINES = {"sample_timelines": N_TOKENIZATIONS, **FROM_STATES}
FROM_SAMPLES = {"samples": 1, "labels": 1, **FROM_SAMPLE_TIMELINES}
FROM_COHORT = {"cohort": 1, "events": len(TINY.shards), "vocabulary": N_TOKENIZATIONS, **FROM_TIMELINES, **FROM_SAMPLES}
ONE_TOKENIZATION = {"vocabulary": 1, "timelines": 1, "sample_timelines": 1}
TIMELINES = "results/tokens/bins10-fused-tt/0.arrow"
SAMPLE_TIMELINES = "results/samples/bins10-fused-tt.arrow"


def retraining(arms, evaluations):
    return {"train": arms, "hidden_states": arms, "probe": arms, "evaluate": evaluations}


def stages_to_run(results, **config):
    jobs = jobs_to_run(results.parent, shards=2, **config)
    return {rule: count for rule, count in jobs.items() if rule in STAGES}


@pytest.fixture
def reinstalled(tmp_path):
    """The same code in another place, with new file times."""
    root = tmp_path / "reinstalled"
    for name in ("src", "workflow", "config", "profiles", "envs"):
        shutil.copytree(ROOT / name, root / name, copy_function=shutil.copyfile)
    shutil.copyfile(ROOT / "Snakefile", root / "Snakefile")
    return root


def test_a_reinstall_a_comment_and_other_hardware_rerun_nothing(results, reinstalled):
    for path in [*reinstalled.glob("**/*.py"), *reinstalled.glob("**/*.smk"), *reinstalled.glob("envs/*.yaml")]:
        path.write_text("# A remark.\n" + path.read_text())
    hardware = {"gpus": 2, "allow_cpu": "true", "save_every_minutes": 1, "sizes": "{tiny: {resources: {mem_mb: 5000}}}"}
    assert not jobs_to_run(results.parent, root=reinstalled, shards=2, **hardware)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        # A second seed doubles each family of tests, so the first seed needs more permutations too.
        ({"seeds": "[42,43]"}, retraining(N_ARMS, 2 * N_EXPERIMENTS)),
        (
            {"arms": "{new: {bins: 5}}", "experiment_definitions": "{exp2: {arms: [discrete_none, new]}}"},
            ONE_TOKENIZATION | retraining(1, 1),
        ),
        ({"arms": "{soft_tt: {budget: {epochs: 2}}}"}, retraining(1, 1)),
        (
            {"recipes": "{windowed: {weight_decay: 0.1}}"},
            retraining(len(TINY.arms_of("exp2") + TINY.arms_of("exp3")), 2),
        ),
        (
            {"code_map_seed": 1},
            ONE_TOKENIZATION | retraining(1, 1),
        ),
        ({"outcomes": "{max_glucose: {kind: max, concept: glucose}}"}, {"labels": 1, **FROM_PROBES}),
        ({"probes": "{logistic_c: [1]}"}, FROM_PROBES),
        ({"statistics": "{resamples: 100}"}, {"evaluate": N_EXPERIMENTS}),
        ({"split_seed": 2}, {"meds": 1, **FROM_COHORT}),
        ({"pretraining_hours": 12}, FROM_COHORT),
        ({"observation_hours": 12}, FROM_SAMPLES),
        ({"size": "demo", "synthetic": "{patients: 600}"}, FROM_SAMPLE_TIMELINES | FROM_TRAINING),
    ],
)
def test_a_changed_setting_reruns_exactly_what_depends_on_it(results, change, expected):
    assert stages_to_run(results, **change) == expected


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("src/repbench/report/style.py", {}),
        ("src/repbench/checks/audit.py", {}),
        ("src/repbench/evaluation/probes.py", FROM_PROBES),
        ("src/repbench/cohort/labels.py", {"labels": 1, **FROM_PROBES}),
        ("src/repbench/model/extract.py", FROM_STATES),
        ("src/repbench/training/optimizers.py", FROM_TRAINING),
        ("workflow/scripts/timelines.py", FROM_TIMELINES),
        ("workflow/scripts/sample_timelines.py", FROM_SAMPLE_TIMELINES),
    ],
)
def test_changed_code_reruns_exactly_what_depends_on_it(results, reinstalled, file, expected):
    (reinstalled / file).write_text((reinstalled / file).read_text() + "\nEDITED = True\n")
    jobs = jobs_to_run(results.parent, root=reinstalled, shards=2)
    assert {rule: count for rule, count in jobs.items() if rule in STAGES} == expected
    assert jobs["audit" if "audit" in file else "figure"]


def test_results_that_are_moved_without_snakemakes_folder_still_know_their_settings(results, tmp_path):
    moved = shutil.copytree(results, tmp_path / "results")
    assert not jobs_to_run(tmp_path, shards=2)
    assert stages_to_run(moved, probes="{logistic_c: [1]}") == FROM_PROBES


def test_results_without_their_ledger_are_made_again_but_no_training_is_repeated(results, tmp_path):
    copy = shutil.copytree(results, tmp_path / "results")
    shutil.rmtree(copy / "ledger")
    assert stages_to_run(copy) == {"meds": 1, **FROM_COHORT}
    succeeded(snakemake(tmp_path, "results/arms/meds/seed-42/checkpoint", shards=1))
    log = (copy / "logs/train/meds/seed-42.log").read_text()
    assert "so it is not repeated" in log
    assert "steps at rate" not in log
    assert (copy / "arms/meds/seed-42/training.json").read_text() == (
        results / "arms/meds/seed-42/training.json"
    ).read_text()


def test_a_cluster_job_that_outlives_snakemake_does_not_pass_for_the_one_before(results, tmp_path):
    copy, target = shutil.copytree(results, tmp_path / "results"), "results/cohort/admissions.parquet"
    as_on_a_node = ["--mode", "remote", "--force", "--nolock", "--no-hooks", "--allowed-rules", "cohort"]
    succeeded(snakemake(tmp_path, target, *as_on_a_node, shards=2, pretraining_hours=72))
    assert stages_to_run(copy) == FROM_COHORT


def test_a_nan_loss_fails_loudly_and_leaves_no_checkpoint_table_or_figure_of_the_settings_before(results, tmp_path):
    copy = shutil.copytree(results, tmp_path / "results")
    output = failure(snakemake(tmp_path, "all", shards=2, arms="{mapped: {learning_rate: 1e30}}"))
    assert "[train mapped seed-42] Error: The loss or its gradient turned NaN" in output
    assert "CalledProcessError" not in output
    assert re.search(r"Failed:\n  train mapped seed-42: The loss or its gradient turned NaN", status(copy))
    assert not (copy / "arms/mapped/seed-42/checkpoint").exists()
    assert not (copy / "tables/metrics.csv").exists()
    assert [(copy / f"figures/{name}_sweep.pdf").exists() for name in ("exp2", "exp3")] == [True, False]


def test_a_run_records_its_config_versions_commit_and_code(results):
    (record,) = (json.loads(path.read_text()) for path in (results / "runs").iterdir())
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout.strip()
    assert (record["succeeded"], record["jobs"]["train"], record["commit"]) == (True, N_ARMS, head or None)
    assert (record["config"]["shards"], record["config"]["arms"]["meds"]["bins"]) == (2, 10)
    assert record["versions"]["torch"] == torch.__version__
    assert record["source"] == {"patients": TINY.synthetic_patients, "seed": 0}


def test_another_size_sets_aside_all_that_it_does_not_share(results, tmp_path):
    copy = shutil.copytree(results, tmp_path / "results")
    config = {"size": "demo", "synthetic": "{patients: 600}", "shards": 2}
    assert "made with the size tiny, not demo" in succeeded(
        snakemake(tmp_path, SAMPLE_TIMELINES, "--dry-run", **config)
    )
    assert not (copy / "superseded").exists()
    assert "Finished 1 of 1 job " in succeeded(snakemake(tmp_path, SAMPLE_TIMELINES, **config))
    (aside,) = (copy / "superseded").iterdir()
    assert not [
        name for name in ("arms", "search", "figures", "preflight.html", "tables/metrics.csv") if (copy / name).exists()
    ]
    trials = json.loads((results / "search/packed/choice.json").read_text())["trials"]
    assert len(list(copy.glob("resume/**/*.safetensors"))) == N_ARMS + len(trials)
    files = [path.relative_to(results) for path in results.rglob("*") if path.is_file()]
    kept = {name: (aside if (aside / name).exists() else copy) / name for name in files}
    assert not [name for name, path in kept.items() if path.read_bytes() != (results / name).read_bytes()]


def test_input_files_go_by_content_and_other_data_is_never_mixed(tmp_path, simulated_meds):
    data, folder = shutil.copytree(simulated_meds, tmp_path / "data"), tmp_path / "run"
    labels, site = tmp_path / "labels.csv", write_site(tmp_path / "site.yaml")
    shard = pl.read_parquet(data / "data" / "0.parquet")
    admitted = shard.filter(pl.col("code").str.starts_with("HOSPITAL_ADMISSION"))
    given = admitted.select("subject_id", prediction_time=pl.col("time") + pl.duration(hours=24), boolean_value=True)
    given.write_csv(labels)
    targets = [TIMELINES, "results/cohort/labels.parquet"]
    config = {"data": data, "site": site, "outcomes": f"{{own: {{kind: labels, file: {labels}}}}}"}
    succeeded(snakemake(folder, *targets, **config))

    config["data"] = shutil.copytree(data, tmp_path / "elsewhere" / "data", copy_function=shutil.copyfile)
    os.utime(labels)
    assert not jobs_to_run(folder, *targets, **config)
    given.head(50).write_csv(labels)
    assert jobs_to_run(folder, *targets, **config) == {"samples": 1, "labels": 1}
    given.write_csv(labels)
    write_site(site, concepts={"potassium": {"plausible": [1, 12]}})
    assert jobs_to_run(folder, *targets, **config) == {"labels": 1}

    changed = config["data"] / "data" / "0.parquet"
    shard.with_columns(pl.col("numeric_value") + 1).write_parquet(changed)
    os.utime(changed, (0, 0))
    assert jobs_to_run(folder, *targets, **config)["timelines"] == 1
    assert "another version of the data" in succeeded(snakemake(folder, "results/meds", **config))
    assert sorted(path.name for path in (folder / "results").iterdir()) == [
        "ledger",
        "logs",
        "meds",
        "runs",
        "superseded",
    ]
    assert (
        len(list(folder.glob("results/superseded/*/tokens/*/0.arrow"))) == len(list(folder.glob("results/runs/*"))) == 1
    )


def test_a_job_refuses_code_that_was_edited_after_the_run_began(tmp_path, reinstalled):
    cohort = reinstalled / "src/repbench/cohort/admissions.py"
    script = reinstalled / "workflow/scripts/meds_dataset.py"
    script.write_text(script.read_text() + f"\nopen({str(cohort)!r}, 'a').write('EDITED = True')\n")
    result = snakemake(tmp_path, "results/cohort/admissions.parquet", root=reinstalled, synthetic="{patients: 20}")
    assert "The code of cohort.py has changed since this run began" in failure(result)


def test_a_job_whose_output_is_a_folder_can_run_again(tmp_path):
    for split_seed in (0, 1):
        assert "Finished 1 of 1 job " in succeeded(
            snakemake(tmp_path, "results/meds", synthetic="{patients: 20}", split_seed=split_seed)
        )


@pytest.mark.parametrize(
    ("change", "fitted", "copied"),
    [
        ({"experiments": "[exp2]"}, 0, 0),
        ({"baseline_features": 7}, 2, 3),
        ({"experiment_definitions": "{exp2: {outcomes: [mortality]}}"}, 1, 1),
        ({"arms": "{discrete_none: {families: [lab]}}"}, 1, 1),
        ({"experiment_definitions": "{a: {reference: soft_tt, arms: [soft_tt, soft_rope]}}"}, 0, 0),
    ],
)
def test_experiments_share_trees_only_while_they_would_be_the_same(results, change, fitted, copied):
    jobs = jobs_to_run(results.parent, "results/arms/trees_exp2/seed-42/probes.csv", "all", shards=2, **change)
    assert (jobs["trees"], jobs["shared_trees"]) == (fitted, copied)
