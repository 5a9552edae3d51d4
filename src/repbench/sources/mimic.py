"""Turn raw MIMIC-IV tables into events."""

import logging
from datetime import MAXYEAR, MINYEAR, datetime
from pathlib import Path

import polars as pl

from repbench.errors import RepbenchError
from repbench.sources.conversions import LAST_SECOND
from repbench.sources.event_rules import Code, EventRule
from repbench.sources.mimic_tables import OPTIONAL, TABLES, checked_tables
from repbench.sources.tables import typed_rows
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

ESSENTIAL_TABLES = ("hosp/admissions", "hosp/patients")


def add_mimic(writer: MedsWriter, folder: Path, drop_missing_storetime: bool) -> None:
    paths = checked_tables(folder)
    rules = _rules(_deaths_in_hospital(writer, paths["hosp/admissions"]), drop_missing_storetime)
    for table, path in paths.items():
        log.info("Reading %s", path)
        count = writer.add_table(table, path, TABLES[table], OPTIONAL.get(table, {}), rules[table])
        if not count and table in ESSENTIAL_TABLES:
            raise RepbenchError(f"{path} has a header and no rows. Download or export it again.")
        if not count:
            log.warning("Warning: %s has a header and no rows, so no timeline or label will draw on it.", path)


def _deaths_in_hospital(writer: MedsWriter, path: Path) -> pl.DataFrame:
    """For each patient, the first time of death, and the first discharge that is flagged as one."""
    table = "hosp/admissions"
    with typed_rows(writer.db, path, writer.scratch, TABLES[table], OPTIONAL[table]) as rows:
        deaths = f"""SELECT subject_id, min(deathtime) AS deathtime,
            min(dischtime) FILTER (hospital_expire_flag) AS flagged
            FROM ({rows}) WHERE subject_id IS NOT NULL GROUP BY subject_id"""
        return pl.DataFrame(writer.db.sql(deaths).to_arrow_table())


def _code(prefix: str, *parts: str) -> Code:
    texts = (pl.col(part).cast(pl.String).fill_null("UNK") for part in parts)
    return Code(pl.concat_str(pl.lit(prefix), *texts, separator="//"))


def _timed(code: Code, time: str) -> EventRule:
    columns = {"hadm_id": pl.col("hadm_id"), "time": pl.col(time)}
    return EventRule(code, columns, left_out={f"no {time}": pl.col(time).is_null()})


def _birth() -> EventRule:
    year = pl.col("anchor_year") - pl.col("anchor_age")
    time = pl.datetime(pl.when(year.is_between(MINYEAR, MAXYEAR)).then(year), 1, 1)
    return EventRule(_code("MEDS_BIRTH"), {"time": time}, left_out={"no birth year": time.is_null()})


def _death(in_hospital: pl.DataFrame) -> EventRule:
    timed, flagged = (
        pl.col("subject_id").replace_strict(in_hospital["subject_id"], in_hospital[name], default=None)
        for name in ("deathtime", "flagged")
    )
    # A parquet export holds the date of death as a timestamp at midnight.
    date = pl.col("dod")
    # A database's infinity would overflow.
    dated = pl.when(date.is_between(datetime.min, datetime.max)).then(date.dt.truncate("1d") + LAST_SECOND)
    time = pl.coalesce(timed, flagged, dated, date)
    by_flag = {"death flag without a time, timed by dischtime": timed.is_null() & flagged.is_not_null()}
    return EventRule(_code("MEDS_DEATH"), {"time": time}, where=time.is_not_null(), amended=by_flag)


def _rules(deaths_in_hospital: pl.DataFrame, drop_missing_storetime: bool) -> dict[str, list[EventRule]]:
    """For each table, the kinds of event that it gives."""

    def stored(code: Code, began: str, value: str | None = None, *more: str) -> EventRule:
        # Infusions and procedures are often stored while they still run, before their end is known.
        time = (pl.max_horizontal if began == "endtime" else pl.coalesce)("storetime", began)
        is_unstored, has_not_begun = pl.col("storetime").is_null(), pl.col(began).is_null()
        columns = {"time": time, "onset_time": pl.col(began), **{name: pl.col(name) for name in ("hadm_id", *more)}}
        unended = {"no endtime": has_not_begun} if began == "endtime" else {}
        return EventRule(
            code,
            columns | ({"numeric_value": pl.col(value)} if value else {}),
            left_out=unended | {"no storetime": is_unstored if drop_missing_storetime else is_unstored & has_not_begun},
            amended={f"no storetime, timed by {began}": is_unstored},
        )

    attributes = ("race", "language", "insurance", "marital_status")
    return {
        "hosp/admissions": [
            _timed(_code("HOSPITAL_ADMISSION", "admission_type", "admission_location"), "admittime"),
            _timed(_code("HOSPITAL_DISCHARGE", "discharge_location"), "dischtime"),
            *(_timed(_code(column.upper(), column), "admittime") for column in attributes),
        ],
        "hosp/patients": [EventRule(_code("GENDER", "gender")), _birth(), _death(deaths_in_hospital)],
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
            stored(_code("LAB", "itemid", "valueuom"), "charttime", "valuenum", "ref_range_lower", "ref_range_upper")
        ],
        "icu/chartevents": [stored(_code("VITAL", "itemid", "valueuom"), "charttime", "valuenum")],
    }
