"""Which CLIF tables and columns are read."""

from pathlib import Path
from typing import NamedTuple

from repbench.errors import RepbenchError
from repbench.io.conversions import Kind
from repbench.io.headers import MissingColumnError, read_header, tables_in

Columns = dict[str, Kind]
PREFIX = "clif_"
ESSENTIAL = ("patient", "hospitalization", "adt")
# Every reader takes patient_id for subject_id.
PATIENT: Columns = {"subject_id": "key"}
STAY: Columns = {"hospitalization_id": "key"}
RECORDED: Columns = {**STAY, "recorded_dttm": "time"}

# The columns that each hold one measurement.
RESPIRATORY = (
    *("fio2_set", "lpm_set", "tidal_volume_set", "resp_rate_set", "pressure_control_set", "pressure_support_set"),
    *("flow_rate_set", "peak_inspiratory_pressure_set", "inspiratory_time_set", "peep_set", "tidal_volume_obs"),
    *("resp_rate_obs", "plateau_pressure_obs", "peak_inspiratory_pressure_obs", "peep_obs", "minute_vent_obs"),
    "mean_airway_pressure_obs",
)
CRRT = (
    *("blood_flow_rate", "pre_filter_replacement_fluid_rate", "post_filter_replacement_fluid_rate"),
    *("dialysate_flow_rate", "ultrafiltration_out"),
)
CIRCULATORY = ("device_rate", "sweep", "flow", "fdo2")


class Table(NamedTuple):
    required: Columns
    optional: Columns


def _of_kind(kind: Kind, *names: str) -> Columns:
    return dict.fromkeys(names, kind)


MEDICATION = Table(
    {**STAY, "admin_dttm": "time", "med_category": "category", "med_dose": "number"},
    _of_kind("category", "med_dose_unit", "mar_action_category", "mar_action_group"),
)
MICROBIOLOGY = Table(
    {**STAY, "result_dttm": "time", "organism_category": "category"},
    {"collect_dttm": "time", "fluid_category": "category"},
)
TABLES = {
    "patient": Table(
        {**PATIENT, "sex_category": "category", "death_dttm": "time"},
        _of_kind("category", "race_category", "language_category"),
    ),
    "hospitalization": Table(
        {**PATIENT, **STAY, "admission_dttm": "time", "discharge_dttm": "time", "discharge_category": "category"},
        {"age_at_admission": "number", "admission_type_category": "category"},
    ),
    "adt": Table(
        {**STAY, "in_dttm": "time", "out_dttm": "time", "location_category": "category"}, {"location_type": "category"}
    ),
    "labs": Table(
        {**STAY, "lab_result_dttm": "time", "lab_category": "category", "reference_unit": "category"},
        {"lab_collect_dttm": "time", "lab_value": "text", "lab_value_numeric": "number"},
    ),
    "vitals": Table({**RECORDED, "vital_category": "category", "vital_value": "number"}, {}),
    "patient_assessments": Table(
        {**RECORDED, "assessment_category": "category"}, {"numerical_value": "number", "categorical_value": "text"}
    ),
    "medication_admin_continuous": MEDICATION,
    "medication_admin_intermittent": MEDICATION,
    "respiratory_support": Table(
        {**RECORDED, "device_category": "category"},
        {"mode_category": "category", "tracheostomy": "flag", **_of_kind("number", *RESPIRATORY)},
    ),
    "crrt_therapy": Table(RECORDED, {"crrt_mode_category": "category", **_of_kind("number", *CRRT)}),
    "ecmo_mcs": Table(RECORDED, {"device_category": "category", **_of_kind("number", *CIRCULATORY)}),
    "position": Table({**RECORDED, "position_category": "category"}, {}),
    "code_status": Table({**PATIENT, "start_dttm": "time", "code_status_category": "category"}, {}),
    "microbiology_culture": MICROBIOLOGY,
    "microbiology_nonculture": MICROBIOLOGY._replace(optional=MICROBIOLOGY.optional | {"result_category": "category"}),
    "hospital_diagnosis": Table({**STAY, "diagnosis_code": "text"}, {"diagnosis_code_format": "category"}),
    "patient_procedures": Table({**STAY, "procedure_code": "text"}, {"procedure_code_format": "category"}),
}


def present_tables(folder: Path) -> dict[str, Path]:
    """The folder's CLIF tables, also those that are not read, by their names without the prefix."""
    found = tables_in(folder)
    return {name.removeprefix(PREFIX): found[name] for name in sorted(found) if name.startswith(PREFIX)}


def checked_tables(folder: Path, encoding: str) -> dict[str, Path]:
    """The same, once the essential ones are known to be there, and each to have its columns."""
    found = present_tables(folder)
    if missing := [PREFIX + name for name in ESSENTIAL if name not in found]:
        raise RepbenchError(f"The CLIF folder {folder} has no table {', '.join(missing)}. Add it as .parquet or .csv.")
    for path in folder.iterdir():
        name = path.name.lower().partition(".")[0].removeprefix(PREFIX)
        if path.name.lower().startswith(PREFIX) and name in TABLES and name not in found:
            raise RepbenchError(f"{path} is in a form that is not read. Save it as one parquet or CSV file.")
    for name in TABLES.keys() & found.keys():
        try:
            columns = read_header(found[name], TABLES[name].required, encoding).columns
        except MissingColumnError as error:
            raise RepbenchError(str(error).replace("subject_id", "patient_id")) from None
        if name == "labs" and not {"lab_value", "lab_value_numeric"} & set(columns):
            raise RepbenchError(f"{found[name]} has no column lab_value or lab_value_numeric. Export it with one.")
    return found
