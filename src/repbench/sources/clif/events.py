"""Recognise a folder of CLIF tables, and read them with what each needs from the others."""

import logging
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from repbench.errors import RepbenchError
from repbench.io.conversions import LAST_SECOND
from repbench.io.tables import read_small_table, typed_rows
from repbench.sources.clif.rules import ClifReason, category, rules_by_table
from repbench.sources.clif.tables import ESSENTIAL, PATIENT, TABLES, checked_tables, present_tables
from repbench.sources.kind import SourceKind
from repbench.sources.reading import TEXT_SETTINGS
from repbench.sources.source import Source
from repbench.sources.writer import MedsWriter

log = logging.getLogger(__name__)

STAY_ID = "hospitalization_id"
MAX_AGE = 130
# Midnight has this many times the deaths of the average hour on the dot, and at least this many.
MIDNIGHT_RATIO, MIDNIGHT_DEATHS = 3, 5


class Clif(SourceKind):
    """A hospital's tables in CLIF 2.x, each in a file named like clif_labs.parquet."""

    description = "CLIF (clif_hospitalization.parquet and the like)"
    site = "clif_tables"
    reading_settings = (*SourceKind.reading_settings, *TEXT_SETTINGS, "missing_storetime")
    has_reference_ranges = False

    def recognises(self, folder: Path) -> bool:
        return not TABLES.keys().isdisjoint(present_tables(folder))

    def files(self, folder: Path, encoding: str) -> list[Path]:
        return list(checked_tables(folder, encoding).values())

    def add_events(self, writer: MedsWriter, source: Source) -> None:
        assert source.folder
        paths, rules = checked_tables(source.folder, writer.reading.encoding), rules_by_table(writer.reading)
        patients, stays, moves = (_read_whole(writer, name, paths[name]) for name in ESSENTIAL)
        owners = _owners(stays, paths["hospitalization"])
        patients = _with_births(_with_dates_of_death(patients), stays, _birth_dates(writer, paths["patient"]))
        whole = {
            "patient": patients,
            "hospitalization": stays,
            "adt": _with_icu_stays(_with_patients(writer, "adt", owners, moves)),
        }
        for name, path in paths.items():
            log.info("Reading %s", path)
            if name in whole:
                writer.add_blocks(name, [whole[name]], rules[name])
            elif name not in TABLES:
                _count_unread(writer, name, path)
            elif STAY_ID in TABLES[name].required:
                prepare = partial(_with_patients, writer, name, owners)
                writer.add_table(name, path, *TABLES[name], rules[name], prepare=prepare)
            else:
                writer.add_table(name, path, *TABLES[name], rules[name])


def _read_whole(writer: MedsWriter, name: str, path: Path) -> pl.DataFrame:
    required, optional = TABLES[name]
    table = read_small_table(path, writer.scratch, required, writer.reading.encoding, True, optional)
    if not len(table):
        raise RepbenchError(f"{path} has a header and no rows. Export it again.")
    return writer.clock.in_utc(pl.DataFrame(table), path)


def _owners(stays: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Each hospitalization's patient and discharge."""
    owners = stays.drop_nulls([STAY_ID, "subject_id"]).group_by(STAY_ID, "subject_id")
    found = owners.agg(discharged=pl.max("discharge_dttm"))
    if found[STAY_ID].is_duplicated().any():
        raise RepbenchError(f"{path} gives one {STAY_ID} to several patients. Give each hospitalization its own.")
    return found


def _with_patients(writer: MedsWriter, table: str, owners: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.join(owners, on=STAY_ID, how="left")
    return writer.event_counts.exclude(rows, table, {ClifReason.NO_STAY: pl.col("subject_id").is_null()})


def _birth_dates(writer: MedsWriter, path: Path) -> pl.DataFrame:
    """These pass the clock by. They have no zone, unlike CLIF's other times, and an age needs none."""
    table = read_small_table(path, writer.scratch, PATIENT, writer.reading.encoding, optional={"birth_date": "time"})
    return pl.DataFrame(table).group_by("subject_id").agg(pl.min("birth_date").dt.truncate("1d"))


def _with_births(patients: pl.DataFrame, stays: pl.DataFrame, birth_dates: pl.DataFrame) -> pl.DataFrame:
    """Add when each was `born`: on their birth date, or else as their age at their first admission implies."""
    age = pl.col("age_at_admission")
    aged = stays.filter(age.is_between(0, MAX_AGE)).drop_nulls("admission_dttm").sort("admission_dttm")
    implied = pl.col("admission_dttm") - pl.duration(hours=age.cast(pl.Float64) * 365.25 * 24)
    births = aged.group_by("subject_id").agg(implied=implied.first())
    patients = patients.join(birth_dates, on="subject_id", how="left").join(births, on="subject_id", how="left")
    return patients.with_columns(born=pl.coalesce("birth_date", "implied")).drop("birth_date", "implied")


def _with_dates_of_death(patients: pl.DataFrame) -> pl.DataFrame:
    """Move each death that `is_date` to the end of its day.

    CLIF holds a date as its local midnight in UTC, and names no zone. So midnight is an hour at which far too many die.
    """
    death = pl.col("death_dttm")
    at_that_time, is_round = death.count().over(death.dt.time()), death == death.dt.truncate("30m")
    is_crowded = (at_that_time >= MIDNIGHT_DEATHS) & (at_that_time > MIDNIGHT_RATIO * is_round.sum() / 24)
    patients = patients.with_columns(is_date=is_crowded & is_round)
    return patients.with_columns(death + pl.when("is_date").then(LAST_SECOND).otherwise(timedelta(0)))


def _with_icu_stays(moves: pl.DataFrame) -> pl.DataFrame:
    """Mark the rows at which a patient `enters_icu` and `leaves_icu`. A move from one ICU to another is neither."""
    moves = moves.sort(STAY_ID, "in_dttm", "out_dttm", nulls_last=True)
    arrives, leaves, is_icu = pl.col("in_dttm"), pl.col("out_dttm"), category("location_category").eq_missing("icu")
    moves = moves.with_columns(leaves.fill_null(arrives.shift(-1).over(STAY_ID)))
    icu, others = moves.filter(is_icu), moves.filter(~is_icu)
    # Rows can overlap, so a stay lasts until the latest end so far.
    icu = icu.with_columns(pl.when(leaves.is_not_null()).then(leaves.cum_max().over(STAY_ID)).alias("out_dttm"))
    icu = icu.with_columns(enters_icu=(arrives > leaves.shift().over(STAY_ID)).fill_null(True))
    icu = icu.with_columns(leaves_icu=pl.col("enters_icu").shift(-1, fill_value=True))
    return pl.concat([icu, others.with_columns(enters_icu=False, leaves_icu=False)])


def _count_unread(writer: MedsWriter, name: str, path: Path) -> None:
    with typed_rows(writer.db, path, writer.scratch, {}, {STAY_ID: "text"}, encoding=writer.reading.encoding) as rows:
        [(count,)] = writer.db.execute(f"SELECT count(*) FROM ({rows})").fetchall()
    writer.event_counts.add(name, ClifReason.NOT_READ, count)
    log.warning("Warning: repbench does not read %s, so no timeline or label will draw on it.", path)
