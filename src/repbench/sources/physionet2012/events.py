"""Turn the challenge's records and outcomes into events, under CLIF's category names."""

import logging
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path

import polars as pl

from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.headers import read_header
from repbench.io.tables import read_small_table
from repbench.sources.kind import SourceKind
from repbench.sources.physionet2012.files import (
    RECORD_HOURS,
    SETS,
    present_sets,
    read_records,
    refuse_rows,
    set_files,
)
from repbench.sources.source import CHALLENGE, DOWNLOADS, Download, Source
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

DOWNLOAD = Download(
    "https://physionet.org/files/challenge-2012/1.0.0/",
    tuple(name for letter in SETS for name in (f"Outcomes-{letter}.txt", f"set-{letter}.tar.gz")),
)
# The files have no dates, so every stay begins at this made-up time.
ADMITTED = datetime(2000, 1, 1)
MISSING = -1
# SAPS-I, SOFA and Survival are never read.
OUTCOME_COLUMNS: dict[str, Kind] = {"recordid": "id", "length_of_stay": "number", "in-hospital_death": "number"}

ICU_TYPES = {1: "CCU", 2: "CSRU", 3: "MICU", 4: "SICU"}
SEXES = {0: "F", 1: "M"}
# The files have no units either. These are the ones that the challenge documents.
MEASUREMENTS = {
    "Albumin": "LAB//albumin//g/dL",
    "ALP": "LAB//alkaline_phosphatase//U/L",
    "ALT": "LAB//alt//U/L",
    "AST": "LAB//ast//U/L",
    "Bilirubin": "LAB//bilirubin_total//mg/dL",
    "BUN": "LAB//bun//mg/dL",
    "Cholesterol": "LAB//cholesterol_total//mg/dL",
    "Creatinine": "LAB//creatinine//mg/dL",
    "Glucose": "LAB//glucose_serum//mg/dL",
    "HCO3": "LAB//bicarbonate//mmol/L",
    "HCT": "LAB//hematocrit//%",
    "K": "LAB//potassium//mmol/L",
    "Lactate": "LAB//lactate//mmol/L",
    "Mg": "LAB//magnesium//mg/dL",  # Documented as mmol/L, but the median of 2.0 is normal only in mg/dL.
    "Na": "LAB//sodium//mmol/L",
    "PaCO2": "LAB//pco2_arterial//mmHg",
    "PaO2": "LAB//po2_arterial//mmHg",
    "pH": "LAB//ph_arterial//UNK",
    "Platelets": "LAB//platelet_count//10^3/uL",
    "SaO2": "LAB//so2_arterial//%",
    "TroponinI": "LAB//troponin_i//ng/mL",
    "TroponinT": "LAB//troponin_t//ng/mL",
    "WBC": "LAB//wbc//10^3/uL",
    "DiasABP": "VITAL//dbp_invasive//mmHg",
    "MAP": "VITAL//map_invasive//mmHg",
    "SysABP": "VITAL//sbp_invasive//mmHg",
    "NIDiasABP": "VITAL//dbp_noninvasive//mmHg",
    "NIMAP": "VITAL//map_noninvasive//mmHg",
    "NISysABP": "VITAL//sbp_noninvasive//mmHg",
    "FiO2": "VITAL//fio2//fraction",
    "GCS": "VITAL//gcs_total//UNK",
    "Height": "VITAL//height_cm//cm",
    "HR": "VITAL//heart_rate//bpm",
    "RespRate": "VITAL//respiratory_rate//insp/min",
    "Temp": "VITAL//temp_c//°C",
    "Weight": "VITAL//weight_kg//kg",
    "Urine": "FLUID_OUTPUT//urine//mL",
    "MechVent": "PROCEDURE//mechanical_ventilation",
}


class ChallengeReason(StrEnum):
    """Why a row of a record or of the outcomes is left out."""

    NO_PARAMETER = "left out: no parameter"
    MISSING = "left out: its value is -1, which means missing"
    NO_RECORD = "left out: no record of this stay"


class Challenge2012(SourceKind):
    """The challenge's files as PhysioNet gives them. A stay is a patient, with its RecordID as both ids."""

    description = "the 2012 PhysioNet challenge (set-a.tar.gz and Outcomes-a.txt)"
    site = "physionet_2012"
    # The files are ASCII, and their times count from admission.
    reading_settings = ("timing",)
    has_reference_ranges = False

    def built_in(self, name: str, patients: int, seed: int) -> Source | None:
        # Two shards, as the size of the files gives once they are there.
        source = Source("physionet2012", CHALLENGE, DOWNLOADS / CHALLENGE, download=DOWNLOAD, min_shards=2)
        return source if name == CHALLENGE else None

    def recognises(self, folder: Path) -> bool:
        # A folder named set-a could also hold MEDS shards.
        return any(map(set_files, present_sets(folder)))

    def files(self, folder: Path, encoding: str) -> list[Path]:
        sets = present_sets(folder)
        if not (outcomes := list(filter(None, sets.values()))):
            raise RepbenchError(
                f"{folder} has no outcomes for {', '.join(path.name for path in sets)}. "
                "Put each set's file beside it: Outcomes-a.txt for set-a, and so on."
            )
        for path in outcomes:
            read_header(path, OUTCOME_COLUMNS)
        return [*outcomes, *(file for path in sets for file in set_files(path))]

    def add_events(self, writer: MedsWriter, source: Source) -> None:
        assert source.folder
        seen: list[int] = []
        for path, outcomes in present_sets(source.folder).items():
            log.info("Reading %s", path)
            rows = read_records(path)
            stays = rows.select("subject_id").unique()
            refuse_rows(stays, path, {"is in another set too": pl.col("subject_id").is_in(seen)})
            seen += stays["subject_id"].to_list()
            writer.add("records", _record_events(writer, rows, path))
            discharges = _discharges(writer, outcomes, stays) if outcomes else stays.clear()
            if len(discharges):
                writer.add("outcomes", discharges)
            if count := len(stays) - len(discharges):
                log.warning("Warning: %s stays of %s have no outcomes, so they are in no cohort.", f"{count:,}", path)
        # A made-up midnight is an exact time, and not a date.
        writer.codes_with_time_of_day.update(writer.code_numbers)


def _record_events(writer: MedsWriter, rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    """An event for each row. That of the RecordID is the admission, which takes the type of ICU as its own."""
    parameter, value = pl.col("parameter"), pl.col("value")
    left_out = {ChallengeReason.NO_PARAMETER: parameter.is_null(), ChallengeReason.MISSING: value == MISSING}
    rows = writer.event_counts.exclude(rows, "records", left_out)
    is_measurement = parameter.is_in(list(MEASUREMENTS))
    timed = {"hadm_id": pl.col("subject_id"), "time": ADMITTED + pl.duration(minutes="minute")}
    measured = rows.filter(is_measurement).select(
        "subject_id", **timed, code=parameter.replace_strict(MEASUREMENTS), numeric_value=value
    )

    icu = value.filter(parameter == "ICUType").first().over("subject_id").replace_strict(ICU_TYPES, default=None)
    code = pl.coalesce(
        pl.when(parameter == "RecordID").then("HOSPITAL_ADMISSION//" + icu.fill_null("UNK")),
        pl.when(parameter == "ICUType").then("ICU_ADMISSION//" + icu),
        pl.when(parameter == "Gender").then("GENDER//" + value.replace_strict(SEXES, default=None)),
        pl.when(parameter == "Age", value.is_between(0, 300)).then(pl.lit("MEDS_BIRTH")),
    )
    timed["time"] -= pl.duration(hours=pl.when(parameter == "Age").then(value * 365.25 * 24).otherwise(0))
    described = rows.remove(is_measurement).with_columns(code=code)
    unknown = "has a Parameter, or an Age, Gender or ICUType, that the challenge does not have"
    refuse_rows(described, path, {unknown: pl.col("code").is_null()})
    return pl.concat([measured, described.select("subject_id", "code", **timed)], how="diagonal")


def _discharges(writer: MedsWriter, path: Path, stays: pl.DataFrame) -> pl.DataFrame:
    """Each stay's discharge, which says whether the patient died. It is UNDATED if the length of stay can't be used."""
    rows = pl.DataFrame(read_small_table(path, writer.scratch, OUTCOME_COLUMNS)).select(
        subject_id="recordid", days="length_of_stay", died="in-hospital_death"
    )
    subject, days, died = pl.col("subject_id"), pl.col("days"), pl.col("died")
    faults = {
        "has no RecordID, or is there twice": subject.is_null() | subject.is_duplicated(),
        "has an In-hospital_death that is neither 0 nor 1": ~died.is_in([0.0, 1.0]).fill_null(False),
    }
    refuse_rows(rows, path, faults)
    has_record = subject.is_in(stays["subject_id"].implode())
    rows = writer.event_counts.exclude(rows, "outcomes", {ChallengeReason.NO_RECORD: ~has_record})
    hours = pl.when(days.is_finite(), days * 24 >= RECORD_HOURS).then(days * 24)
    # Every stay outlasted its record, so none has ended by a prediction at hour 48.
    earliest = ADMITTED + timedelta(hours=RECORD_HOURS, microseconds=1)
    return rows.select(
        "subject_id",
        hadm_id=subject,
        time=pl.max_horizontal(ADMITTED + pl.duration(hours=hours), earliest),
        code=pl.concat_str(
            died.replace_strict({0: "HOSPITAL_DISCHARGE//ALIVE", 1: "HOSPITAL_DISCHARGE//DIED"}),
            pl.when(hours.is_null()).then(pl.lit("//UNDATED")),
            ignore_nulls=True,
        ),
    )
