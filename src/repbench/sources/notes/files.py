"""Tell what kind of notes a path holds, and find their tables. This runs whenever the workflow is parsed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from repbench.config.encoding import UTF8
from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.headers import read_header, tables_in
from repbench.sources.source import Source, folder_name

Columns = dict[str, Kind]
NotesKind = Literal["synthetic", "mimic_iii", "mimic_iv", "table"]

STAY: Columns = {"subject_id": "id", "hadm_id": "id"}
NOTE: Columns = {**STAY, "charttime": "time", "storetime": "time", "text": "text"}
ADMISSION: Columns = {
    **STAY,
    "admittime": "time",
    "dischtime": "time",
    "deathtime": "time",
    "hospital_expire_flag": "flag",
}
# By kind and role: the table's name, and its columns.
MIMIC_TABLES: dict[str, dict[str, tuple[str, Columns]]] = {
    "mimic_iii": {
        "notes": ("noteevents", {**NOTE, "chartdate": "time", "category": "text", "iserror": "flag"}),
        "admissions": ("admissions", ADMISSION),
        "patients": ("patients", {"subject_id": "id", "dob": "time"}),
        "diagnoses": ("diagnoses_icd", {**STAY, "icd9_code": "text"}),
    },
    "mimic_iv": {
        "discharge": ("discharge", NOTE),
        "radiology": ("radiology", NOTE),
        "admissions": ("admissions", ADMISSION),
        "patients": ("patients", {"subject_id": "id", "anchor_age": "id", "anchor_year": "id"}),
        "diagnoses": ("diagnoses_icd", {**STAY, "icd_code": "text", "icd_version": "id"}),
    },
}
NOTE_ROLES = ("notes", "discharge", "radiology")
# Without these there are fewer tasks, and the corpus is the same.
LABEL_ROLES = ("diagnoses", "labels")
TABLE: Columns = {"subject_id": "key", "text": "text"}
LABELS: Columns = {"subject_id": "key", "outcome": "text", "value": "flag"}


@dataclass(frozen=True)
class NoteSource:
    """One dataset of notes."""

    kind: NotesKind
    name: str
    files: dict[str, Path]  # By role.


def locate_notes(path: Path, events: Source, encoding: str = UTF8) -> NoteSource:
    """Find the tables of notes at this path. MIMIC-IV-Note takes its admissions from `events`."""
    if path.is_file():
        read_header(path, TABLE, encoding)
        # The name is printed, and a file may be named after a patient.
        return NoteSource("table", folder_name(path.parent), {"notes": path})
    if not path.is_dir():
        raise RepbenchError(f"notes: {path} does not exist. Give a folder of MIMIC's notes, a table, or synthetic.")
    name, tables = folder_name(path), tables_in(path, "note")
    if "noteevents" in tables:
        return NoteSource("mimic_iii", name, _checked("mimic_iii", tables, str(path), encoding))
    if "discharge" in tables or "radiology" in tables:
        if events.kind != "mimic" or events.is_downloaded or not events.folder:
            raise RepbenchError(
                f"notes: {path} holds MIMIC-IV-Note, which has no admissions. Give the folder of raw MIMIC-IV as data."
            )
        tables = tables_in(events.folder, "hosp") | tables
        return NoteSource("mimic_iv", name, _checked("mimic_iv", tables, f"{path}, with {events.folder},", encoding))
    if "notes" in tables:
        read_header(tables["notes"], TABLE, encoding)
        return NoteSource("table", name, {role: tables[role] for role in ("notes", "labels") if role in tables})
    raise RepbenchError(
        f"notes: {path} has no table called NOTEEVENTS, discharge, radiology or notes. Give the table's own path."
    )


def _checked(kind: str, tables: Mapping[str, Path], where: str, encoding: str) -> dict[str, Path]:
    """Each role's file, once all that are needed are known to be there with their columns."""
    found = {}
    for role, (name, columns) in MIMIC_TABLES[kind].items():
        if name in tables:
            found[role] = read_header(tables[name], columns, encoding).path
        elif role not in LABEL_ROLES:
            raise RepbenchError(f"notes: {where} has no table {name}. Add it as .csv.gz, .csv or .parquet.")
    return found


def note_files(files: Mapping[str, Path]) -> dict[str, Path]:
    """Those of a source's files that hold notes, by role."""
    return {role: files[role] for role in NOTE_ROLES if role in files}


def note_file_names(files: Mapping[str, Path]) -> str:
    return " and ".join(map(str, note_files(files).values()))
