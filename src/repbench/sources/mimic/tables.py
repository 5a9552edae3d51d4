"""Which raw MIMIC-IV tables and columns are read. They are the same in versions 2.2 and 3.1."""

from collections.abc import Iterable
from pathlib import Path

from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.headers import read_header, tables_in

Columns = dict[str, Kind]

STAY: Columns = {"subject_id": "id", "hadm_id": "id"}
CHARTED: Columns = {**STAY, "charttime": "time", "storetime": "time"}
ITEM: Columns = {**CHARTED, "itemid": "id", "valueuom": "text"}
BILLED: Columns = {**STAY, "icd_code": "text", "icd_version": "id"}
LASTING: Columns = {**STAY, "starttime": "time", "endtime": "time", "storetime": "time", "itemid": "id"}

TABLES: dict[str, Columns] = {
    "hosp/admissions": {
        **STAY,
        "admittime": "time",
        "dischtime": "time",
        "deathtime": "time",
        "admission_type": "text",
        "admission_location": "text",
        "discharge_location": "text",
        "insurance": "text",
        "language": "text",
        "marital_status": "text",
        "race": "text",
    },
    "hosp/patients": {"subject_id": "id", "gender": "text", "anchor_age": "id", "anchor_year": "id", "dod": "time"},
    "hosp/transfers": {**STAY, "eventtype": "text", "careunit": "text", "intime": "time"},
    "icu/icustays": {**STAY, "first_careunit": "text", "last_careunit": "text", "intime": "time", "outtime": "time"},
    "icu/procedureevents": LASTING,
    "icu/outputevents": {**ITEM, "value": "number"},
    "icu/inputevents": {**LASTING, "rate": "number", "patientweight": "number"},
    "hosp/emar": {**CHARTED, "medication": "text", "event_txt": "text"},
    "hosp/labevents": {**ITEM, "valuenum": "number", "ref_range_lower": "number", "ref_range_upper": "number"},
    "icu/chartevents": {**ITEM, "valuenum": "number"},
}
# These are read if they are there. Only whole histories use them.
BILLING_TABLES: dict[str, Columns] = {"hosp/diagnoses_icd": BILLED, "hosp/procedures_icd": BILLED}
ALL_TABLES = TABLES | BILLING_TABLES
OPTIONAL: dict[str, Columns] = {
    "hosp/admissions": {"hospital_expire_flag": "flag"},
    "hosp/labevents": {"value": "text", "comments": "text"},
    "icu/chartevents": {"value": "text"},
}
# The tables that say what the items mean, if they are there, and the kinds of code that those items stand in.
DICTIONARIES = {
    "hosp/d_labitems": ("LAB",),
    "icu/d_items": ("VITAL", "FLUID_OUTPUT", "INFUSION_START", "INFUSION_END", "PROCEDURE", "PROCEDURE_END"),
}


def present_tables(folder: Path, tables: Iterable[str] = ALL_TABLES) -> dict[str, Path]:
    """Those of the tables that are in the folder, or in its hosp and icu folders, in any letter case."""
    found = tables_in(folder, "hosp", "icu")
    return {table: found[Path(table).name] for table in tables if Path(table).name in found}


def checked_tables(folder: Path, encoding: str = UTF8) -> dict[str, Path]:
    """Every table's file, once all are known to be there with their columns."""
    found = present_tables(folder)
    if missing := [table for table in TABLES if table not in found]:
        raise RepbenchError(
            f"The MIMIC-IV folder {folder} has no table {', '.join(missing)}. Add it as .csv.gz, .csv or .parquet."
        )
    for table, path in found.items():
        read_header(path, ALL_TABLES[table], encoding)
    return found
