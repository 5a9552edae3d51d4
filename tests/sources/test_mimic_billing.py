"""MIMIC-IV's tables of billing codes, which are optional."""

import polars as pl

from helpers.raw_mimic import read_raw, write_raw


def test_billing_codes_keep_their_zeros_and_are_dated_at_their_discharge(tmp_path):
    raw = write_raw(tmp_path / "raw")
    without = read_raw(raw, tmp_path / "without")
    (raw / "hosp/diagnoses_icd.csv").write_text("subject_id,hadm_id,icd_code,icd_version\n1,11,0389,9\n1,99,I10,10\n")
    (raw / "hosp/procedures_icd.csv").write_text("subject_id,hadm_id,icd_code,icd_version\n1,11,5A1955Z,10\n")
    added = read_raw(raw, tmp_path / "with").join(without, on="code", how="anti")
    discharged = without.filter(pl.col("code").str.starts_with("HOSPITAL_DISCHARGE"), hadm_id=11)["time"].item()
    assert added.select("code", "hadm_id", "time").rows() == [
        ("DIAGNOSIS//ICD//9//0389", 11, discharged),
        ("PROCEDURE//ICD//10//5A1955Z", 11, discharged),
    ]
