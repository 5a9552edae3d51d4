"""Turn raw MIMIC-IV tables into events."""

import logging
from pathlib import Path

from repbench.errors import RepbenchError
from repbench.sources.conversions import END_OF_DAY
from repbench.sources.mimic_tables import OPTIONAL, TABLES, checked_tables
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

ESSENTIAL_TABLES = ("hosp/admissions", "hosp/patients")


def add_mimic(writer: MedsWriter, folder: Path, drop_missing_storetime: bool) -> None:
    events_of = _event_queries(drop_missing_storetime)
    for table, path in checked_tables(folder).items():
        log.info("Reading %s", path)
        keep_as = "admissions" if table == "hosp/admissions" else None
        count = writer.add_table(table, path, TABLES[table], OPTIONAL.get(table, {}), events_of[table], keep_as)
        if not count and table in ESSENTIAL_TABLES:
            raise RepbenchError(f"{path} has a header and no rows. Download or export it again.")
        if not count:
            log.warning("Warning: %s has a header and no rows, so no timeline or label will draw on it.", path)


def _code(prefix: str, *parts: str) -> str:
    pieces = ", '//', ".join([f"'{prefix}'", *(f"coalesce({part}::VARCHAR, 'UNK')" for part in parts)])
    return f"concat({pieces})"


def _timed(code: str, time: str) -> str:
    return (
        f"SELECT subject_id, hadm_id, {code} AS code, {time} AS time, "
        f"CASE WHEN {time} IS NULL THEN 'no {time}' END AS dropped FROM t"
    )


def _event_queries(drop_missing_storetime: bool) -> dict[str, list[str]]:
    """For each table, a SELECT over its rows `t` for each kind of event that it gives."""

    def stored(code: str, began: str, value: str = "NULL", more: str = "") -> str:
        # Infusions and procedures are often stored while they still run, before their end is known.
        time = "greatest(storetime, endtime)" if began == "endtime" else f"coalesce(storetime, {began})"
        needed = "storetime" if drop_missing_storetime else time
        unended = "WHEN endtime IS NULL THEN 'no endtime'" if began == "endtime" else ""
        return f"""SELECT subject_id, hadm_id, {code} AS code, {time} AS time, {began} AS onset_time,
            {value}::FLOAT AS numeric_value, {more}
            CASE {unended} WHEN {needed} IS NULL THEN 'no storetime' END AS dropped,
            CASE WHEN storetime IS NULL THEN 'no storetime, timed by {began}' END AS amended FROM t"""

    attributes = ("race", "language", "insurance", "marital_status")
    return {
        "hosp/admissions": [
            _timed(_code("HOSPITAL_ADMISSION", "admission_type", "admission_location"), "admittime"),
            _timed(_code("HOSPITAL_DISCHARGE", "discharge_location"), "dischtime"),
            *(_timed(_code(column.upper(), column), "admittime") for column in attributes),
        ],
        "hosp/patients": [
            f"SELECT subject_id, {_code('GENDER', 'gender')} AS code FROM t",
            """SELECT subject_id, 'MEDS_BIRTH' AS code,
                try(make_timestamp(anchor_year - anchor_age, 1, 1, 0, 0, 0)) AS time,
                CASE WHEN time IS NULL THEN 'no birth year' END AS dropped FROM t""",
            # A parquet export holds the date of death as a timestamp at midnight.
            f"""SELECT subject_id, 'MEDS_DEATH' AS code,
                coalesce(deathtime, flagged, date_trunc('day', dod) + {END_OF_DAY}) AS time,
                CASE WHEN deathtime IS NULL AND flagged IS NOT NULL THEN 'death flag without a time, timed by dischtime'
                END AS amended
                FROM t LEFT JOIN (
                    SELECT subject_id, min(deathtime) AS deathtime,
                        min(dischtime) FILTER (hospital_expire_flag) AS flagged FROM admissions GROUP BY subject_id
                ) USING (subject_id) WHERE coalesce(deathtime, flagged, dod) IS NOT NULL""",
        ],
        "hosp/transfers": [_timed(_code("TRANSFER_TO", "eventtype", "careunit"), "intime")],
        "icu/icustays": [
            _timed(_code("ICU_ADMISSION", "first_careunit"), "intime"),
            _timed(_code("ICU_DISCHARGE", "last_careunit"), "outtime"),
        ],
        "icu/procedureevents": [
            stored(_code("PROCEDURE", "itemid"), "starttime"),
            stored(_code("PROCEDURE_END", "itemid"), "endtime"),
        ],
        "icu/outputevents": [stored(_code("FLUID_OUTPUT", "itemid", "valueuom"), "charttime", "value")],
        "icu/inputevents": [
            stored(_code("INFUSION_START", "itemid"), "starttime", "rate"),
            stored(_code("INFUSION_END", "itemid"), "endtime"),
            stored(_code("SUBJECT_WEIGHT_AT_INFUSION//KG"), "starttime", "patientweight"),
        ],
        "hosp/emar": [stored(_code("MEDICATION", "medication", "event_txt"), "charttime")],
        "hosp/labevents": [
            stored(_code("LAB", "itemid", "valueuom"), "charttime", "valuenum", "ref_range_lower, ref_range_upper,")
        ],
        "icu/chartevents": [stored(_code("VITAL", "itemid", "valueuom"), "charttime", "valuenum")],
    }
