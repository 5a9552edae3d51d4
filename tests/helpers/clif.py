"""A hospital's CLIF tables, small enough to work out by hand."""

from datetime import UTC, datetime, timedelta

import polars as pl

ADMITTED = datetime(2150, 3, 4, 13, 10, tzinfo=UTC)


def at(hours):
    return ADMITTED + timedelta(hours=hours)


def write_clif(folder, patients=1, suffix="parquet", **tables):
    """Patient N has hospitalization HN, of 100 hours on a ward. `tables` replace or add tables, as lists of rows."""
    numbers = range(1, patients + 1)
    stay = {"admission_dttm": at(0), "discharge_dttm": at(100), "discharge_category": "Home", "age_at_admission": 60}
    defaults = {
        "patient": [{"patient_id": str(n), "sex_category": "Female", "death_dttm": None} for n in numbers],
        "hospitalization": [{"patient_id": str(n), "hospitalization_id": f"H{n}", **stay} for n in numbers],
        "adt": [move(0, 100, "ward", f"H{n}") for n in numbers],
    }
    folder.mkdir()
    for name, rows in (defaults | tables).items():
        table = pl.DataFrame(rows, infer_schema_length=None)
        (table.write_parquet if suffix == "parquet" else table.write_csv)(folder / f"clif_{name}.{suffix}")
    return folder


def move(start, end, place, stay="H1"):
    return {"hospitalization_id": stay, "in_dttm": at(start), "out_dttm": end and at(end), "location_category": place}


def lab(collected, reported, category="potassium", text="4.0", number=4.0, unit="mmol/L", stay="H1"):
    return {
        "hospitalization_id": stay,
        "lab_collect_dttm": at(collected),
        "lab_result_dttm": reported and at(reported),
        "lab_category": category,
        "lab_value": text,
        "lab_value_numeric": number,
        "reference_unit": unit,
    }
