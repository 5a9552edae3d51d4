"""The simulator's patients as an unknown hospital would export them: other names, SI units, text ids, one CSV."""

import polars as pl

from helpers.hospitals import read_meds

HOSTILE = "Drug//<script>alert(1)</script>"
RENAMED = {
    r"^LAB//(50931|50809)//.*": "Chemistry//Glucose",
    r"^LAB//(50971|50822)//.*": "Chemistry//K",
    r"^LAB//50912//.*": "Chemistry//Creatinine",
    r"^LAB//(\d+)//.*": "Chemistry//test $1",
    r"^VITAL//220045//.*": "Obs//Pulse",
    r"^VITAL//(\d+)//.*": "Obs//item $1",
    r"^MEDICATION//Heparin.*": HOSTILE + "//noradrenaline",
    r"^MEDICATION": "Drug",
    r"^HOSPITAL_ADMISSION": "Admit",
    r"^HOSPITAL_DISCHARGE//DIED": "Discharge//Deceased",
    r"^HOSPITAL_DISCHARGE": "Discharge",
    r"^GENDER": "Sex",
    r"^TRANSFER_TO//discharge//UNK": "ICD10//I21.4",
    r"^PROCEDURE": "Misc",
}
UNITS = {
    "Chemistry//Glucose": "mmol/L",
    "Chemistry//K": "mmol/L",
    "Chemistry//Creatinine": "µmol/L",
    "Obs//Pulse": "/min",
}
FACTORS = {"Chemistry//Glucose": 1 / 18.016, "Chemistry//Creatinine": 1 / 0.011312}


def export(simulated_meds, folder):
    code = pl.col("code")
    for pattern, replacement in RENAMED.items():
        code = code.str.replace(pattern, replacement)
    rows = read_meds(simulated_meds).with_columns(code)
    (folder / "data").mkdir(parents=True)
    rows.select(
        "time",
        "code",
        subject_id="P" + pl.col("subject_id").cast(pl.String),
        numeric_value=pl.col("numeric_value").cast(pl.Float64) * pl.col("code").replace_strict(FACTORS, default=1.0),
        unit=pl.col("code").replace_strict(UNITS, default="NA"),
        encounter_id="hadm_id",
    ).write_csv(folder / "data" / "events.csv")
    return folder
