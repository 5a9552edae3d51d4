"""Recognise raw MIMIC-IV tables, and turn them into events."""

import logging
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR
from enum import StrEnum
from pathlib import Path

import polars as pl

from repbench.errors import RepbenchError
from repbench.io.tables import read_small_table
from repbench.sources.clock import end_of_day, times_expression, to_utc
from repbench.sources.event_rules import Code, EventRule, code_from
from repbench.sources.kind import SourceKind
from repbench.sources.mimic.tables import (
    ALL_TABLES,
    DICTIONARIES,
    OPTIONAL,
    TABLES,
    Columns,
    checked_tables,
    present_tables,
)
from repbench.sources.reading import TEXT_SETTINGS, SourceReading
from repbench.sources.source import DEMO, DEMO_FOLDER, Download, Source
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

ESSENTIAL_TABLES = ("hosp/admissions", "hosp/patients")
DOWNLOAD = Download(
    "https://physionet.org/files/mimic-iv-demo/2.2/",
    ("LICENSE.txt", *(f"{table}.csv.gz" for table in (*TABLES, *DICTIONARIES))),
)


class MimicReason(StrEnum):
    """Why a row of a raw table is left out, or is timed otherwise than usual. A name ends with its column's."""

    NO_ADMITTIME = "left out: no admittime"
    NO_DISCHTIME = "left out: no dischtime"
    NO_INTIME = "left out: no intime"
    NO_OUTTIME = "left out: no outtime"
    NO_ENDTIME = "left out: no endtime"
    NO_STORETIME = "left out: no storetime"
    NO_BIRTH_YEAR = "left out: no birth year"
    TIMED_BY_CHARTTIME = "kept: no storetime, timed by charttime"
    TIMED_BY_STARTTIME = "kept: no storetime, timed by starttime"
    TIMED_BY_ENDTIME = "kept: no storetime, timed by endtime"


class RawMimic(SourceKind):
    """The tables of MIMIC-IV as PhysioNet gives them, or its open demo, which is downloaded."""

    description = "raw MIMIC-IV (hosp/ and icu/)"
    reading_settings = (*SourceKind.reading_settings, *TEXT_SETTINGS, "missing_storetime")

    def built_in(self, name: str, patients: int, seed: int) -> Source | None:
        return Source("mimic", DEMO, Path(DEMO_FOLDER), download=DOWNLOAD) if name == DEMO else None

    def recognises(self, folder: Path) -> bool:
        return bool(present_tables(folder))

    def files(self, folder: Path, encoding: str) -> list[Path]:
        return [*checked_tables(folder, encoding).values(), *present_tables(folder, DICTIONARIES).values()]

    def add_events(self, writer: MedsWriter, source: Source) -> None:
        assert source.folder
        paths = checked_tables(source.folder, writer.reading.encoding)
        rules = _rules(_ends_of_stays(writer, paths["hosp/admissions"]), writer.reading)
        for table, path in paths.items():
            log.info("Reading %s", path)
            count = writer.add_table(table, path, ALL_TABLES[table], OPTIONAL.get(table, {}), rules[table])
            if not count and table in ESSENTIAL_TABLES:
                raise RepbenchError(f"{path} has a header and no rows. Download or export it again.")
            if not count:
                log.warning("Warning: %s has a header and no rows, so no timeline or label will draw on it.", path)

    def read_descriptions(self, source: Source, scratch: Path) -> dict[str, str]:
        assert source.folder
        descriptions: dict[str, str] = {}
        for table, path in present_tables(source.folder, DICTIONARIES).items():
            columns: Columns = {"itemid": "id", "label": "text"}
            items = pl.DataFrame(read_small_table(path, scratch, columns, source.encoding, optional={"fluid": "text"}))
            label = pl.concat_str("label", "fluid", separator=", ", ignore_nulls=True)
            for item, text in items.drop_nulls(list(columns)).select("itemid", label).rows():
                descriptions |= {f"{prefix}//{item}": text for prefix in DICTIONARIES[table]}
        return descriptions


def _ends_of_stays(writer: MedsWriter, admissions: Path) -> pl.DataFrame:
    """The times of discharge and of death, which date the rows of other tables."""
    columns = {name: TABLES["hosp/admissions"][name] for name in ("subject_id", "hadm_id", "dischtime", "deathtime")}
    table = read_small_table(admissions, writer.scratch, columns, writer.reading.encoding, mark_forms=True)
    return writer.clock.in_utc(pl.DataFrame(table), admissions)


def _timed(code: Code, time: str) -> EventRule:
    """An event of an admission that is known at the time in this column."""
    columns = {"hadm_id": pl.col("hadm_id"), "time": pl.col(time)}
    return EventRule(code, columns, left_out={MimicReason[f"NO_{time.upper()}"]: pl.col(time).is_null()})


def _birth(zone: str | None) -> EventRule:
    year = pl.col("anchor_year") - pl.col("anchor_age")
    time = pl.datetime(pl.when(year.is_between(MINYEAR, MAXYEAR)).then(year), 1, 1)
    time = times_expression(to_utc, time, zone)
    return EventRule(code_from("MEDS_BIRTH"), {"time": time}, left_out={MimicReason.NO_BIRTH_YEAR: time.is_null()})


def _death(stays: pl.DataFrame, zone: str | None) -> EventRule:
    """A death at its first `deathtime`, or else at the end of its date."""
    times = stays.drop_nulls("subject_id").group_by("subject_id").agg(time=pl.min("deathtime"))
    timed = pl.col("subject_id").replace_strict(times["subject_id"], times["time"], default=None)
    # A parquet export holds the date of death as a timestamp at midnight.
    time = pl.coalesce(timed, times_expression(end_of_day, pl.col("dod"), zone))
    return EventRule(code_from("MEDS_DEATH"), {"time": time}, where=time.is_not_null())


def _billing(prefix: str, stays: pl.DataFrame) -> EventRule:
    """A billing code, at the discharge of its admission."""
    ends = stays.drop_nulls("hadm_id").group_by("hadm_id").agg(pl.max("dischtime"))
    time = pl.col("hadm_id").replace_strict(ends["hadm_id"], ends["dischtime"], default=None)
    columns = {"hadm_id": pl.col("hadm_id"), "time": time}
    return EventRule(
        code_from(prefix, "icd_version", "icd_code"), columns, left_out={MimicReason.NO_DISCHTIME: time.is_null()}
    )


def _death_flag() -> EventRule:
    flag = pl.col("hospital_expire_flag")
    code = Code(pl.lit("HOSPITAL_EXPIRE_FLAG//") + flag.cast(pl.Int8).cast(pl.String))
    return replace(_timed(code, "dischtime"), where=flag.is_not_null())


def _rules(stays: pl.DataFrame, reading: SourceReading) -> dict[str, list[EventRule]]:
    """For each table, the kinds of event that it gives."""

    def stored(code: Code, onset: str, value: str | None = None, *other_columns: str) -> EventRule:
        """An event that began at `onset`, and was known at its storetime."""
        no_storetime, no_onset = pl.col("storetime").is_null(), pl.col(onset).is_null()
        is_dropped = no_storetime if reading.missing_storetime == "drop" else no_storetime & no_onset
        time, left_out = pl.coalesce("storetime", onset), {MimicReason.NO_STORETIME: is_dropped}
        if onset == "endtime":
            # Infusions and procedures are often stored while they still run, before their end is known.
            time, left_out = pl.max_horizontal("storetime", onset), {MimicReason.NO_ENDTIME: no_onset} | left_out
        columns = {name: pl.col(name) for name in ("hadm_id", *other_columns)}
        columns |= {"time": time, "onset_time": pl.col(onset)} | ({"numeric_value": pl.col(value)} if value else {})
        amended = {MimicReason[f"TIMED_BY_{onset.upper()}"]: no_storetime}
        return EventRule(code, columns, left_out=left_out, amended=amended)

    zone = reading.time_zone
    attributes = ("race", "language", "insurance", "marital_status")
    lab = stored(code_from("LAB", "itemid", "valueuom"), "charttime", "valuenum", "ref_range_lower", "ref_range_upper")
    charted = stored(code_from("VITAL", "itemid", "valueuom"), "charttime", "valuenum")
    return {
        "hosp/admissions": [
            _timed(code_from("HOSPITAL_ADMISSION", "admission_type", "admission_location"), "admittime"),
            _timed(code_from("HOSPITAL_DISCHARGE", "discharge_location"), "dischtime"),
            *(_timed(code_from(column.upper(), column), "admittime") for column in attributes),
            _death_flag(),
        ],
        "hosp/patients": [EventRule(code_from("GENDER", "gender")), _birth(zone), _death(stays, zone)],
        "hosp/diagnoses_icd": [_billing("DIAGNOSIS//ICD", stays)],
        "hosp/procedures_icd": [_billing("PROCEDURE//ICD", stays)],
        "hosp/transfers": [_timed(code_from("TRANSFER_TO", "eventtype", "careunit"), "intime")],
        "icu/icustays": [
            _timed(code_from("ICU_ADMISSION", "first_careunit"), "intime"),
            _timed(code_from("ICU_DISCHARGE", "last_careunit"), "outtime"),
        ],
        "icu/procedureevents": [
            stored(code_from("PROCEDURE", "itemid"), "starttime"),
            stored(code_from("PROCEDURE_END", "itemid"), "endtime"),
        ],
        "icu/outputevents": [stored(code_from("FLUID_OUTPUT", "itemid", "valueuom"), "charttime", "value")],
        "icu/inputevents": [
            stored(code_from("INFUSION_START", "itemid"), "starttime", "rate"),
            stored(code_from("INFUSION_END", "itemid"), "endtime"),
            stored(code_from("SUBJECT_WEIGHT_AT_INFUSION//KG"), "starttime", "patientweight"),
        ],
        "hosp/emar": [stored(code_from("MEDICATION", "medication", "event_txt"), "charttime")],
        "hosp/labevents": [lab.with_texts(reading, "value", "comments")],
        "icu/chartevents": [charted.with_result(reading, pl.col("value"))],
    }
