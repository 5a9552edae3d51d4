"""The events that each CLIF table gives. Each is dated by when it was known."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum

import polars as pl

from repbench.sources.clif.tables import CIRCULATORY, CRRT, RESPIRATORY
from repbench.sources.event_rules import Code, EventRule, code_from
from repbench.sources.reading import SourceReading

# CLIF fixes these units and has no column for them. They are spelled as in other data with CLIF's categories.
VITAL_UNITS = {
    **dict.fromkeys(("sbp", "dbp", "map"), "mmHg"),
    "heart_rate": "bpm",
    "respiratory_rate": "insp/min",
    "spo2": "%",
    "temp_c": "°C",
    "height_cm": "cm",
    "weight_kg": "kg",
}
SURVIVED = (
    *("home", "hospice", "against medical advice (ama)", "acute care hospital", "psychiatric hospital"),
    *("skilled nursing facility (snf)", "acute inpatient rehab facility", "long term care hospital (ltach)"),
    *("group home", "assisted living", "chemical dependency", "shelter", "jail"),
)


class ClifReason(StrEnum):
    """Why a row of a CLIF table is left out, or is timed otherwise than usual."""

    NOT_READ = "left out: this table is not read"
    NO_STAY = "left out: its hospitalization_id is not in the hospitalization table"
    NO_TIME = "left out: no time at which it was known"
    NO_CATEGORY = "left out: no category"
    STILL_ADMITTED = "left out: the discharge of a patient who is still admitted"
    NO_AGE = "left out: no birth date and no age"
    TIMED_BY_COLLECTION = "kept: no lab_result_dttm, timed by lab_collect_dttm"
    DEATH_DATE = "kept: a death at local midnight, so dated at the end of that day"


def category(column: str) -> pl.Expr:
    """Hospitals differ in the letter case of their categories."""
    return pl.col(column).str.to_lowercase()


def rules_by_table(reading: SourceReading) -> dict[str, list[EventRule]]:
    """Some rules read columns that `Clif` has worked out: `born`, `is_date`, `discharged` and the ICU's stays."""
    vital, device = category("vital_category"), category("device_category")
    vital_code = code_from("VITAL", vital, vital.replace_strict(VITAL_UNITS, default=None))
    assessment = _recorded(code_from("ASSESSMENT", category("assessment_category")), "numerical_value")
    culture = category("fluid_category"), category("organism_category")
    status = code_from("CODE_STATUS", category("code_status_category"))
    return {
        "patient": _patient(),
        "hospitalization": _hospitalization(),
        "adt": [
            _timed(code_from("TRANSFER_TO", category("location_category")), "in_dttm"),
            _timed(code_from("ICU_ADMISSION", category("location_type")), "in_dttm", where=pl.col("enters_icu")),
            _timed(code_from("ICU_DISCHARGE", category("location_type")), "out_dttm", where=pl.col("leaves_icu")),
        ],
        "labs": [_needing("lab_category", _lab(reading))],
        "vitals": [_needing("vital_category", _recorded(vital_code, "vital_value"))],
        "patient_assessments": [
            _needing("assessment_category", assessment.with_result(reading, pl.col("categorical_value")))
        ],
        "medication_admin_continuous": [_needing("med_category", rule) for rule in _infusions()],
        "medication_admin_intermittent": [_needing("med_category", _dose("MEDICATION", _action()))],
        "respiratory_support": _respiratory_support(),
        "crrt_therapy": _crrt(),
        "ecmo_mcs": [_recorded(code_from("MCS_DEVICE", device)), *_measurements("MCS", CIRCULATORY)],
        "position": [_recorded(code_from("POSITION", category("position_category")))],
        "code_status": [EventRule(status, {"time": pl.col("start_dttm")})],
        "microbiology_culture": [_reported(code_from("CULTURE", *culture))],
        "microbiology_nonculture": [_reported(code_from("MICROBIOLOGY", *culture, category("result_category")))],
        "hospital_diagnosis": [_timed(code_from("DIAGNOSIS", "diagnosis_code_format", "diagnosis_code"), "discharged")],
        "patient_procedures": [
            _timed(code_from("BILLING//PROCEDURE", "procedure_code_format", "procedure_code"), "discharged")
        ],
    }


def _has(column: str) -> pl.Expr:
    return pl.col(column).is_not_null()


def _timed(code: Code, time: str | pl.Expr, where: pl.Expr | None = None, **columns: pl.Expr) -> EventRule:
    """An event of a hospitalization that was known at this time."""
    known = pl.col(time) if isinstance(time, str) else time
    columns |= {"hadm_id": pl.col("hospitalization_id"), "time": known}
    return EventRule(code, columns, where, {ClifReason.NO_TIME: known.is_null()})


def _recorded(code: Code, value: str | None = None, where: pl.Expr | None = None) -> EventRule:
    return _timed(code, "recorded_dttm", where, **({"numeric_value": pl.col(value)} if value else {}))


def _measurements(prefix: str, columns: Sequence[str]) -> list[EventRule]:
    return [_recorded(code_from(f"{prefix}//{column}"), column, _has(column)) for column in columns]


def _needing(column: str, rule: EventRule) -> EventRule:
    """Leave out the rows that the hospital has not mapped: they could be anything."""
    return replace(rule, left_out={**rule.left_out, ClifReason.NO_CATEGORY: ~_has(column)})


def _patient() -> list[EventRule]:
    sex = category("sex_category").replace({"male": "M", "female": "F"})
    is_date = {ClifReason.DEATH_DATE: pl.col("is_date")}
    return [
        EventRule(code_from("GENDER", sex)),
        EventRule(code_from("RACE", "race_category")),
        EventRule(code_from("LANGUAGE", "language_category")),
        EventRule(code_from("MEDS_BIRTH"), {"time": pl.col("born")}, left_out={ClifReason.NO_AGE: ~_has("born")}),
        EventRule(code_from("MEDS_DEATH"), {"time": pl.col("death_dttm")}, _has("death_dttm"), amended=is_date),
    ]


def _hospitalization() -> list[EventRule]:
    discharge = category("discharge_category")
    flag = code_from("HOSPITAL_EXPIRE_FLAG", (discharge == "expired").cast(pl.Int8))
    ended = _timed(code_from("HOSPITAL_DISCHARGE", discharge), "discharge_dttm")
    return [
        _timed(code_from("HOSPITAL_ADMISSION", category("admission_type_category")), "admission_dttm"),
        replace(ended, left_out={ClifReason.STILL_ADMITTED: discharge == "still admitted", **ended.left_out}),
        # The hospital's word on who died outranks a time of death.
        _timed(flag, "discharge_dttm", where=discharge.is_in(["expired", *SURVIVED])),
    ]


def _lab(reading: SourceReading) -> EventRule:
    reported, collected = pl.col("lab_result_dttm"), pl.col("lab_collect_dttm")
    known = pl.max_horizontal(reported, collected)
    if reading.missing_storetime == "drop":
        known = pl.when(reported.is_not_null()).then(known)
    code = code_from("LAB", category("lab_category"), pl.col("reference_unit").replace("(no units)", None))
    rule = _timed(code, known, onset_time=collected, numeric_value=pl.col("lab_value_numeric"))
    rule = replace(rule, amended={ClifReason.TIMED_BY_COLLECTION: reported.is_null()})
    return rule.with_texts(reading, "lab_value")


def _reported(code: Code) -> EventRule:
    """A culture takes days, so its collection can't stand in for its result."""
    return _timed(code, "result_dttm", onset_time=pl.col("collect_dttm"))


def _respiratory_support() -> list[EventRule]:
    device = _recorded(code_from("RESPIRATORY_DEVICE", category("device_category")))
    others = [
        _recorded(code_from("RESPIRATORY_MODE", category("mode_category")), where=_has("mode_category")),
        _recorded(code_from("TRACHEOSTOMY"), where=pl.col("tracheostomy").fill_null(False)),
        *_measurements("RESPIRATORY", RESPIRATORY),
    ]
    # A row that gives no other event is counted for lacking its device.
    gives_other = pl.any_horizontal(rule.where for rule in others)
    return [_needing("device_category", replace(device, where=_has("device_category") | ~gives_other)), *others]


def _crrt() -> list[EventRule]:
    """Only a row with a mode or a flow can mark its onset."""
    is_running = _has("crrt_mode_category") | pl.any_horizontal(pl.col(CRRT) > 0).fill_null(False)
    return [
        _recorded(code_from("CRRT_MODE", category("crrt_mode_category")), where=is_running),
        _recorded(code_from("CRRT_IDLE"), where=~is_running),
        *_measurements("CRRT", CRRT),
    ]


def _action() -> pl.Expr:
    is_withheld = category("mar_action_group") == "not_administered"
    return pl.when(is_withheld).then(pl.lit("not_given")).otherwise(category("mar_action_category"))


def _dose(prefix: str, *parts: pl.Expr, where: pl.Expr | None = None) -> EventRule:
    code = code_from(prefix, category("med_category"), *parts, category("med_dose_unit"))
    return _timed(code, "admin_dttm", where, numeric_value=pl.col("med_dose"))


def _infusions() -> list[EventRule]:
    """Only a row that says that the drug is running can mark its onset."""
    action, drug = _action(), category("med_category")
    has_ended = (category("mar_action_category") == "stop") | (pl.col("med_dose") == 0)
    runs = action.is_in(["start", "going", "dose_change"]).fill_null(False)
    runs |= (pl.col("med_dose") > 0).fill_null(False) & ~action.is_in(["not_given", "other"]).fill_null(False)
    has_ended = has_ended.fill_null(False)
    return [
        _dose("INFUSION_START", where=~has_ended & runs),
        _timed(code_from("INFUSION_END", drug), "admin_dttm", where=has_ended),
        _timed(code_from("INFUSION_OTHER", drug, action), "admin_dttm", where=~has_ended & ~runs),
    ]
