"""Predictions at several hours, at discharge and at a label file's times, from the data to `repbench predict`."""

import json
import stat
import subprocess
import sys
import venv
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import yaml

import repbench
from helpers.hospitals import at, read_meds
from helpers.workflow import jobs_to_run, snakemake, succeeded
from repbench.cli import main
from repbench.evaluation.prediction import headline_score

pytestmark = [pytest.mark.workflow, pytest.mark.filterwarnings("ignore::UserWarning")]

ARM, KEYS = "summary_forecast_history", ["subject_id", "admission_id", "prediction_time", "outcome"]
CONFIG = {"experiments": "[history]", "baselines": "[untrained]", "statistics": "{resamples: 100}"}
TASK = {
    "predicates": {
        "admission": {"code": {"regex": "^HOSPITAL_ADMISSION"}},
        "discharge": {"code": {"regex": "^HOSPITAL_DISCHARGE"}},
        "death": {"code": "MEDS_DEATH"},
        "end": {"expr": "or(discharge, death)"},
    },
    "trigger": "admission",
    "windows": {
        name: {"start_inclusive": False, "end_inclusive": True, **window}
        for name, window in {
            "input": {"start": "trigger", "end": "start + 36h", "has": {"end": "(None, 0)"}, "index_timestamp": "end"},
            "target": {"start": "input.end", "end": "start -> end", "label": "death"},
        }.items()
    },
}


def config_in(folder, hours="[12,24]"):
    outcomes = (
        f"{{mine: {{kind: labels, file: {folder / 'mine.csv'}}}, back: {{kind: readmission, horizon_hours: 8760}}}}"
    )
    return CONFIG | {"observation_hours": hours, "outcomes": outcomes}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, patients = tmp_path_factory.mktemp("any_time"), np.arange(600)
    labels = {"subject_id": 10_000_000 + patients, "prediction_time": at(5000), "boolean_value": patients % 3 == 0}
    pl.DataFrame(labels).write_csv(folder / "mine.csv")
    targets = ("tables/subgroups.csv", "figures/history_prediction_times.png", "tables/history_families.csv")
    succeeded(snakemake(folder, *(f"results/{target}" for target in targets), **config_in(folder)))
    main(["export", ARM, "--directory", str(folder)])
    return folder


def held_out(run, arm=ARM):
    return pl.read_parquet(run / "results/arms" / arm / "seed-42/predictions.parquet")


def test_a_pretrained_model_finds_the_signal_that_only_the_whole_history_has(run):
    scores = pl.read_csv(run / "results/tables/history_prediction_times.csv").filter(outcome="los_hours")
    for hours in (12, 24):
        by_arm = dict(scores.filter(hours=hours).select("arm", "value").rows())
        assert by_arm[ARM] > by_arm["summary_forecast"] + 0.1


def test_subgroups_have_the_columns_of_the_metrics(run):
    table = pl.read_csv(run / "results/tables/subgroups.csv")
    metrics = [
        "experiment",
        "arm",
        "seed",
        "outcome",
        "metric",
        "n",
        "value",
        "ci_low",
        "ci_high",
        "note",
        "cases",
        "case_patients",
    ]
    assert table.columns == [*metrics, "attribute", "group", "data", "format_version"]
    assert set(table.drop_nulls("ci_low")["attribute"]) == {"sex", "age", "race", "insurance"}


def test_a_new_prediction_time_retrains_nothing(run):
    jobs = jobs_to_run(run, "results/tables/subgroups.csv", **config_in(run, hours="[6,48]"))
    assert jobs["hidden_states"] == 2
    assert not {"cohort", "events", "histories", "vocabulary", "timelines", "train"} & set(jobs)


def test_an_export_gives_the_workflows_predictions_and_null_for_those_not_at_risk(run):
    arm, meds, expected = repbench.load(run / "exports" / ARM), run / "results/meds", held_out(run)
    by_default, at_times = arm.predict(meds), arm.predict(meds, times=run / "mine.csv")
    found = pl.concat([by_default.remove(outcome="mine"), at_times.filter(outcome="mine")])
    both = expected.join(found, on=KEYS, nulls_equal=True)
    assert len(both) == len(expected)
    assert {"mine", "back", "imv"} <= set(both["outcome"])
    np.testing.assert_allclose(both["prediction_right"], both["prediction"], rtol=1e-3, atol=1e-4)

    # A patient gets a risk of an onset exactly where they get a label: until it has begun.
    labels = pl.read_parquet(run / "results/cohort/labels.parquet")
    for outcome in ("icu_admission", "back"):
        risks = by_default.filter(outcome=outcome)
        assert risks.drop_nulls("prediction").select(KEYS).equals(labels.filter(outcome=outcome).select(KEYS))
        assert risks["prediction"].has_nulls()
    assert by_default.filter(outcome="mine")["prediction"].count() == 0


def test_an_open_admission_gets_the_risks_that_it_will_turn_out_to_have_had(run, tmp_path, capsys):
    expected = (
        held_out(run)
        .filter(outcome="mortality")
        .join(pl.read_parquet(run / "results/cohort/samples.parquet").filter(hours=24), on="sample_id", how="semi")
    )
    patient, now = expected.select("subject_id", "prediction_time").row(0)
    so_far = read_meds(run / "results/meds").filter(subject_id=patient).remove(pl.col("time") > now)
    (data := tmp_path / "today").mkdir()
    so_far.write_parquet(data / "0.parquet")
    command = ["predict", ARM, str(data), "--directory", str(run), "--output", str(output := tmp_path / "risks.csv")]
    main([*command, "--as-of", str(now + timedelta(hours=1))])
    risks = pl.read_csv(output, try_parse_dates=True).filter(outcome="mortality", prediction_time=now)
    assert risks["prediction"].to_list() == pytest.approx([expected["prediction"][0]], rel=1e-3)
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    assert str(patient) not in capsys.readouterr().out
    with pytest.raises(SystemExit, match="exists"):
        main(command)


def installed_alone(package, folder):
    """The commands of a package whose pins clash with ours."""
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", package], check=True, capture_output=True)
    return folder / "bin"


def test_an_aces_task_is_scored_row_for_row_and_meds_evaluation_agrees(real_data, tmp_path, monkeypatch):
    # xdist puts our packages on this path, where the other environments would find them.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    aces = installed_alone("es-aces==0.7.3", tmp_path / "aces")
    evaluation = installed_alone("meds-evaluation==0.0.6", tmp_path / "evaluation")
    data = real_data / "eicu-demo-meds"
    (tmp_path / "task.yaml").write_text(yaml.safe_dump(TASK))
    shards = ",".join(str(path.relative_to(data / "data").with_suffix("")) for path in data.glob("data/*/*.parquet"))
    options = ["cohort_dir=.", "cohort_name=task", "data=sharded", "data.standard=meds", f"data.root={data / 'data'}"]
    subprocess.run(
        [aces / "aces-cli", "--multirun", *options, f"data.shard={shards}"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )

    folder = tmp_path / "results/arms/summary_forecast/seed-42"
    outcomes = f"{{task: {{kind: labels, file: {tmp_path / 'task'}}}}}"
    briefly = {"arms": "{summary_forecast: {budget: {tokens: 20000}}}", "outcomes": outcomes}
    succeeded(snakemake(tmp_path, (folder / "meds_evaluation").relative_to(tmp_path), data=data, **briefly))
    ours, labels = folder / "meds_evaluation/task.parquet", pl.read_parquet(tmp_path / "task/held_out/*.parquet")
    predictions, columns = pl.read_parquet(ours), ["subject_id", "prediction_time", "boolean_value"]
    assert predictions.select(columns).sort(columns).equals(labels.select(columns).sort(columns))

    command = [evaluation / "meds-evaluation-cli", f"predictions_path={ours}", "output_file=scores.json"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    theirs = json.loads((tmp_path / "scores.json").read_text())["samples_equally_weighted"]["roc_auc_score"]
    stored = pl.read_parquet(folder / "predictions.parquet").filter(outcome="task")
    assert theirs == pytest.approx(headline_score(stored["label"].to_numpy(), stored["prediction"].to_numpy(), True))
