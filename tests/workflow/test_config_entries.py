"""An arm, an experiment and an outcome each take one config entry, and a hospital takes one site file."""

import json
from datetime import timedelta

import polars as pl
import pytest

from helpers.hospitals import read_meds
from helpers.workflow import snakemake, succeeded

pytestmark = pytest.mark.workflow

CONFIG = """
arms:
  quartiles: {bins: 4}
outcomes:
  over_four_days: {kind: stay, over_hours: 96}
experiment_definitions:
  coarse: {arms: [quartiles], reference: quartiles, outcomes: [over_four_days, peak_creatinine]}
experiments: [coarse]
baselines: []
"""
SITE = """
extends: mimic_iv
concepts:
  creatinine: {codes: [LAB//CREA//*]}
"""


@pytest.fixture(scope="module")
def added(simulated_meds, tmp_path_factory):
    """The results for a hospital that differs from MIMIC-IV in its code for creatinine."""
    folder = tmp_path_factory.mktemp("added")
    (folder / "ward").mkdir()
    rows = read_meds(simulated_meds).with_columns(pl.col("code").str.replace("^LAB//50912//", "LAB//CREA//"))
    rows.write_parquet(folder / "ward/rows.parquet")
    (folder / "study.yaml").write_text(CONFIG)
    (folder / "ward.yaml").write_text(SITE)
    arguments = "results/tables/metrics.csv", "--configfile", folder / "study.yaml"
    succeeded(snakemake(folder, *arguments, data="ward", site="ward.yaml"))
    return folder / "results"


def labels(results, outcome):
    rows = pl.read_parquet(results / "cohort/labels.parquet").filter(outcome=outcome)
    return dict(rows.select("admission_id", "value").rows())


def test_an_arm_is_one_entry(added):
    (path,) = added.glob("vocab/*/tokenizer.json")
    assert max(map(len, json.loads(path.read_text())["breakpoints"].values())) == 4 - 1
    assert (added / "arms/quartiles/seed-42/checkpoint/model.safetensors").is_file()


def test_an_experiment_is_one_entry(added):
    scored = pl.read_csv(added / "tables/metrics.csv").drop_nulls("value").select("experiment", "arm", "outcome")
    assert set(scored.rows()) == {("coarse", "quartiles", "over_four_days"), ("coarse", "quartiles", "peak_creatinine")}


def test_an_outcome_is_one_entry(added, simulated_meds):
    ends = read_meds(simulated_meds).filter(pl.col("code").str.contains("^HOSPITAL_(ADMISSION|DISCHARGE)//"))
    is_long = dict(ends.group_by("hadm_id").agg(pl.max("time") - pl.min("time") > timedelta(hours=96)).rows())
    found = labels(added, "over_four_days")
    assert found == {admission: is_long[admission] for admission in found}
    assert set(found.values()) == {0, 1}


def test_a_hospital_is_one_site_file_that_may_extend_a_shipped_one(added, simulated):
    assert labels(added, "peak_creatinine") == simulated.labels("peak_creatinine") != {}
