"""The open demos, from their files to their labels."""

import polars as pl
import pytest

from helpers.hospitals import ingest, plan, site
from repbench.sources.layout import read_splits


@pytest.fixture(scope="module")
def raw(real_data, tmp_path_factory):
    return ingest(tmp_path_factory.mktemp("raw") / "meds", data=str(real_data / "mimic-iv-demo"))


def test_the_raw_demo_gives_the_expected_labels(raw, real_data):
    expected = pl.read_csv(real_data.parent / "expected" / "mimic-iv-demo-labels.csv").sort("outcome")
    found = (
        raw.labelled().labels.group_by("outcome").agg(eligible=pl.len(), total=pl.col("value").sum()).sort("outcome")
    )
    assert found.select("outcome", "eligible").rows() == expected.select("outcome", "eligible").rows()
    assert found["total"].to_list() == pytest.approx(expected["sum_of_values"].to_list(), abs=0.005)


def test_the_published_protocol_brings_back_the_published_faults(raw):
    assert sum(raw.labels("imv", "paper.yaml").values()) == 45
    assert len(raw.labels("peak_bnp", "paper.yaml")) == 23


@pytest.mark.parametrize("name", ["mimic-iv-demo-meds", "mimic-iv-demo-meds-older"])
def test_the_official_meds_copies_agree_with_the_raw_tables(raw, real_data, tmp_path, name):
    copy = ingest(tmp_path / "meds", data=str(real_data / name))
    stay = ["mortality", "los_hours", "long_stay", "icu_admission", "long_icu_stay", "imv"]
    vital = ["tachycardia", "hypotension", "severe_hypertension", "max_heart_rate", "max_sbp", "max_dbp"]
    chosen = pl.col("outcome").is_in(stay + vital)
    assert copy.labelled().labels.filter(chosen).equals(raw.labelled().labels.filter(chosen))
    described = ["admission_id", "race", "language", "sex", "insurance", "marital_status", "admission_type"]
    assert copy.cohort.admissions.select(described).equals(raw.cohort.admissions.select(described))
    given = pl.read_parquet(real_data / name / "metadata" / "subject_splits.parquet")
    assert sorted(read_splits(tmp_path / "meds").rows()) == sorted(given.rows())
    assert not [code for code in copy.fit().codes if "ICD" in code or code.startswith(("DRG", "HCPCS"))]


def test_eicu_is_joined_by_time_and_skips_what_it_cannot_support(real_data, tmp_path):
    eicu = ingest(tmp_path / "meds", data=str(real_data / "eicu-demo-meds"))
    deaths = eicu.labels("mortality")
    assert (eicu.site, len(deaths), sum(deaths.values())) == (site("clif"), 1830, 131)
    assert eicu.labels("imv") == {}
    skipped = [arm for _, arm, _ in plan(data=str(real_data / "eicu-demo-meds")).skipped_arms]
    assert skipped[-3:] == ["mapped", "randomized", "freqmatched"]
    assert len(skipped) == 7


def test_the_clif_demo_gives_the_raw_demos_labels_but_where_clif_records_otherwise(raw, real_data, tmp_path):
    clif = ingest(tmp_path / "meds", data=str(real_data / "clif-demo")).labelled().labels
    both = raw.labelled().labels.join(clif, on=["admission_id", "outcome"], how="full", coalesce=True)
    assert both.filter((pl.col("value") - pl.col("value_right")).abs() > 1e-4).is_empty()
    in_one = both.filter(pl.col("value").is_null() | pl.col("value_right").is_null())
    # docs/results.md explains each.
    assert dict(in_one["outcome"].value_counts().rows()) == {
        **{name: len(raw.labels(name)) for name in ("hemodialysis", "peak_bnp")},
        **{"icu_admission": 3, "long_icu_stay": 2, "imv": 1, "crrt": 1},
    }


def test_the_omop_sample_gives_its_inpatient_visits(real_data, tmp_path):
    omop = ingest(tmp_path / "meds", data=str(real_data / "omop-meds"))
    visits = pl.read_parquet(real_data / "omop-meds" / "data").filter(code="Visit/IP", table="visit")
    expected = visits.select(pl.col("visit_id").cast(pl.Int64), pl.col("end") - pl.col("time"))
    found = omop.cohort.admissions.select("admission_id", pl.col("discharged") - pl.col("admitted"))
    assert sorted(found.rows()) == sorted(expected.rows())
    assert len(found) == 13
