"""Turn raw MIMIC-IV tables into events."""

import logging
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR
from pathlib import Path

import polars as pl

from repbench.errors import RepbenchError
from repbench.io.tables import read_small_table
from repbench.sources.bounds import with_bounds
from repbench.sources.clock import end_of_day, on_column, to_utc
from repbench.sources.event_rules import Code, EventRule
from repbench.sources.mimic.tables import OPTIONAL, TABLES, checked_tables
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

ESSENTIAL_TABLES = ("hosp/admissions", "hosp/patients")


def add_mimic(writer: MedsWriter, folder: Path, drop_missing_storetime: bool, use_bounds: bool = True) -> None:
    paths = checked_tables(folder, writer.reading.encoding)
    deaths = _times_of_death(writer, paths["hosp/admissions"])
    rules = _rules(deaths, drop_missing_storetime, use_bounds, writer.clock.time_zone)
    for table, path in paths.items():
        log.info("Reading %s", path)
        count = writer.add_table(table, path, TABLES[table], OPTIONAL.get(table, {}), rules[table])
        if not count and table in ESSENTIAL_TABLES:
            raise RepbenchError(f"{path} has a header and no rows. Download or export it again.")
        if not count:
            log.warning("Warning: %s has a header and no rows, so no timeline or label will draw on it.", path)


def _times_of_death(writer: MedsWriter, admissions: Path) -> pl.DataFrame:
    """Each patient's first `deathtime`."""
    columns = {name: TABLES["hosp/admissions"][name] for name in ("subject_id", "deathtime")}
    table = read_small_table(admissions, writer.scratch, columns, writer.reading.encoding, mark_forms=True)
    rows = writer.clock.in_utc(pl.DataFrame(table), admissions)
    return rows.drop_nulls("subject_id").group_by("subject_id").agg(time=pl.min("deathtime"))


def _code(prefix: str, *parts: str) -> Code:
    texts = (pl.col(part).cast(pl.String).fill_null("UNK") for part in parts)
    return Code(pl.concat_str(pl.lit(prefix), *texts, separator="//"))


def _timed(code: Code, time: str) -> EventRule:
    columns = {"hadm_id": pl.col("hadm_id"), "time": pl.col(time)}
    return EventRule(code, columns, left_out={f"no {time}": pl.col(time).is_null()})


def _birth(zone: str | None) -> EventRule:
    year = pl.col("anchor_year") - pl.col("anchor_age")
    time = pl.datetime(pl.when(year.is_between(MINYEAR, MAXYEAR)).then(year), 1, 1)
    time = on_column(to_utc, time, zone)
    return EventRule(_code("MEDS_BIRTH"), {"time": time}, left_out={"no birth year": time.is_null()})


def _death(times: pl.DataFrame, zone: str | None) -> EventRule:
    timed = pl.col("subject_id").replace_strict(times["subject_id"], times["time"], default=None)
    # A parquet export holds the date of death as a timestamp at midnight.
    time = pl.coalesce(timed, on_column(end_of_day, pl.col("dod"), zone))
    return EventRule(_code("MEDS_DEATH"), {"time": time}, where=time.is_not_null())


def _death_flag() -> EventRule:
    flag = pl.col("hospital_expire_flag")
    code = Code(pl.lit("HOSPITAL_EXPIRE_FLAG//") + flag.cast(pl.Int8).cast(pl.String))
    return replace(_timed(code, "dischtime"), where=flag.is_not_null())


def _rules(
    times_of_death: pl.DataFrame, drop_missing_storetime: bool, use_bounds: bool, zone: str | None
) -> dict[str, list[EventRule]]:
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
    lab = stored(_code("LAB", "itemid", "valueuom"), "charttime", "valuenum", "ref_range_lower", "ref_range_upper")
    return {
        "hosp/admissions": [
            _timed(_code("HOSPITAL_ADMISSION", "admission_type", "admission_location"), "admittime"),
            _timed(_code("HOSPITAL_DISCHARGE", "discharge_location"), "dischtime"),
            *(_timed(_code(column.upper(), column), "admittime") for column in attributes),
            _death_flag(),
        ],
        "hosp/patients": [EventRule(_code("GENDER", "gender")), _birth(zone), _death(times_of_death, zone)],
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
        "hosp/labevents": [with_bounds(lab, "value", "comments") if use_bounds else lab],
        "icu/chartevents": [stored(_code("VITAL", "itemid", "valueuom"), "charttime", "valuenum")],
    }
