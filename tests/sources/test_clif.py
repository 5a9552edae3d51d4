"""CLIF tables, from their files to their labels."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from helpers.clif import ADMITTED, at, lab, move, write_clif
from helpers.hospitals import ingest, plan, read_meds, site
from repbench.errors import RepbenchError
from repbench.sources.layout import read_description


def read(tmp_path, config=None, **tables):
    return ingest(tmp_path / "meds", data=str(write_clif(tmp_path / "clif", **tables)), **config or {})


def events(tmp_path, prefix):
    """The hour, code and value of each event of the first patient."""
    rows = read_meds(tmp_path / "meds").filter(pl.col("code").str.starts_with(prefix), subject_id=1)
    hours = (pl.col("time") - ADMITTED.replace(tzinfo=None)).dt.total_minutes() / 60
    return rows.select(hours, "code", "numeric_value").rows()


def counted(tmp_path, table):
    counts = read_description(tmp_path / "meds")["event_counts"]
    return {row["reason"]: row["events"] for row in counts if row["source"] == table}


def infusion(hour, action, dose, drug="norepinephrine", stay="H1", **more):
    row = {"hospitalization_id": stay, "admin_dttm": at(hour), "med_category": drug, "med_dose": float(dose)}
    return row | {"med_dose_unit": "mcg/min", "mar_action_category": action, "mar_action_group": None} | more


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_lab_counts_from_its_result_and_what_is_dropped_is_counted(tmp_path, suffix):
    labs = [
        lab(20, 30, "Potassium", "7.0", None),
        lab(40, None),
        lab(50, 49, "troponin_t", "<10", None, "ng/L"),
        lab(60, 61, category=None),
        lab(60, 61, stay="H9"),
    ]
    hospital = read(tmp_path, patients=5, labs=labs, suffix=suffix)
    assert events(tmp_path, "LAB") == [
        (30, "LAB//potassium//mmol/L", 7),
        (40, "LAB//potassium//mmol/L", 4),
        (50, "LAB//troponin_t//ng/L", 10),
    ]
    assert list(hospital.labels("hyperkalemia").values()) == [1]
    assert list(hospital.labels("peak_troponin").values()) == [0.01]
    assert counted(tmp_path, "labs") == {
        "kept: its value is a number, given as text": 1,
        "kept: no lab_result_dttm, timed by lab_collect_dttm": 1,
        "kept: its value is a bound, given as text": 1,
        "left out: no category": 1,
        "left out: its hospitalization_id is not in the hospitalization table": 1,
    }


def test_moves_between_icus_are_one_stay_and_a_return_is_another(tmp_path):
    adt = [move(0, 2, "ed"), move(2, 20, "ICU"), move(5, 9, "icu"), move(20, None, "icu"), move(40, 50, "ward")]
    hospital = read(tmp_path, patients=5, adt=[*adt, move(50, 61, "icu"), move(61, 100, "ward")][::-1])
    found = [(hour, code.partition("//")[0]) for hour, code, _ in events(tmp_path, "ICU_")]
    assert found == [(2, "ICU_ADMISSION"), (40, "ICU_DISCHARGE"), (50, "ICU_ADMISSION"), (61, "ICU_DISCHARGE")]
    # 38 hours and 11 are over 48.
    assert list(hospital.labels("long_icu_stay").values()) == [1]


def test_only_a_running_infusion_is_a_vasopressor(tmp_path):
    rows = [
        *(infusion(10, "stop", 0), infusion(12, "dose_change", 0), infusion(30, "start", 5)),
        infusion(30, "start", 5, stay="H2", mar_action_group="not_administered"),
        infusion(30, "start", 5, "propofol", stay="H3"),
        infusion(10, "going", 5, stay="H4"),
        infusion(30, "verify", 0, stay="H5", med_dose=None),
    ]
    hospital = read(tmp_path, patients=5, medication_admin_continuous=rows)
    labels = hospital.labelled().labels.filter(outcome="vasopressor")
    assert dict(labels.select("subject_id", "value").rows()) == {1: 1, 2: 0, 3: 0, 5: 0}


def test_a_date_of_death_in_utc_ends_no_stay_early_and_the_discharge_says_who_died(tmp_path):
    # All die on the second day, which began at 05:00 UTC, in hour 16. The even ones had gone home.
    midnight, numbers = datetime(2150, 3, 5, 5, tzinfo=UTC), range(1, 7)
    patients = [{"patient_id": n, "sex_category": "Male", "death_dttm": midnight} for n in numbers]
    stays = [
        {"patient_id": n, "hospitalization_id": f"H{n}", "admission_dttm": at(0), "discharge_dttm": at(30)}
        | {"discharge_category": "Expired" if n % 2 else "Home"}
        for n in numbers
    ]
    labels = read(tmp_path, patient=patients, hospitalization=stays).labelled().labels.filter(outcome="mortality")
    assert dict(labels.select("subject_id", "value").rows()) == {n: n % 2 for n in numbers}


def test_dates_of_death_are_found_in_summer_and_winter_among_many_exact_times(tmp_path):
    dates = [datetime(2150, 3, 5, hour, tzinfo=UTC) for hour in (4, 5) for _ in range(8)]
    deaths = [*dates, *(at(30 + n / 7 + 0.001) for n in range(84))]
    patients = [{"patient_id": n, "sex_category": "Male", "death_dttm": time} for n, time in enumerate(deaths, 1)]
    read(tmp_path, patients=100, patient=patients)
    assert counted(tmp_path, "patient")["kept: a death at local midnight, so dated at the end of that day"] == 16


def test_a_discharge_that_clif_does_not_list_settles_nothing_and_still_admitted_is_none(tmp_path):
    stays = [
        {"patient_id": n, "hospitalization_id": f"H{n}", "admission_dttm": at(0), "discharge_dttm": at(100)}
        | {"discharge_category": category}
        for n, category in enumerate(["Died", "Still Admitted", "Home", "Missing", "Home"], 1)
    ]
    labels = read(tmp_path, patients=5, hospitalization=stays).labelled().labels.filter(outcome="mortality")
    assert dict(labels.select("subject_id", "value").rows()) == {1: 1, 3: 0, 4: 0, 5: 0}


def test_crrt_needs_a_mode_or_a_flow_and_an_empty_row_of_support_is_counted(tmp_path):
    row = {"recorded_dttm": at(30), "crrt_mode_category": None, "device_category": None}
    crrt = [row | {"hospitalization_id": f"H{n}", "blood_flow_rate": flow} for n, flow in ((1, 0.0), (2, 200.0))]
    hospital = read(tmp_path, patients=5, crrt_therapy=crrt, respiratory_support=crrt)
    assert hospital.labelled().labels.filter(outcome="crrt", value=1)["subject_id"].to_list() == [2]
    assert counted(tmp_path, "respiratory_support") == {"left out: no category": 2}


def test_an_exact_time_of_death_on_the_hour_stays(tmp_path):
    deaths = [at(0).replace(minute=0) + timedelta(hours=24 + n) for n in range(6)]
    patients = [{"patient_id": n + 1, "sex_category": "Male", "death_dttm": time} for n, time in enumerate(deaths)]
    read(tmp_path, patients=6, patient=patients)
    found = read_meds(tmp_path / "meds").filter(code="MEDS_DEATH")["time"].to_list()
    assert found == [time.replace(tzinfo=None) for time in deaths]


def test_the_age_comes_from_a_birth_date_without_a_zone_or_else_from_the_admission(tmp_path):
    patients = [
        {"patient_id": n, "sex_category": "Female", "death_dttm": None, "birth_date": born}
        for n, born in enumerate([date(2110, 3, 4), None, None, None, None], 1)
    ]
    admissions = read(tmp_path, patients=5, patient=patients).cohort.admissions.sort("subject_id")
    assert admissions["age"].to_list() == pytest.approx([40, 60, 60, 60, 60], abs=0.01)
    assert set(admissions["sex"]) == {"F"}


def test_a_culture_waits_for_its_result_and_billing_codes_reach_no_timeline(tmp_path):
    culture = {"hospitalization_id": "H1", "collect_dttm": at(1), "organism_category": "escherichia_coli"}
    hospital = read(
        tmp_path,
        patients=5,
        microbiology_culture=[culture | {"result_dttm": at(70)}, culture | {"result_dttm": None}],
        hospital_diagnosis=[{"hospitalization_id": "H1", "diagnosis_code": "A41", "diagnosis_code_format": "ICD10CM"}],
        patient_procedures=[{"hospitalization_id": "H1", "procedure_code": "5A19", "procedure_code_format": "Own"}],
        code_status=[{"patient_id": "1", "start_dttm": at(3), "code_status_category": "DNR"}],
        transfusion=[{"hospitalization_id": "H1"}] * 3,
    )
    assert events(tmp_path, "CULTURE") == [(70, "CULTURE//UNK//escherichia_coli", None)]
    assert counted(tmp_path, "microbiology_culture") == {"kept": 1, "left out: no time at which it was known": 1}
    assert counted(tmp_path, "transfusion") == {"left out: this table is not read": 3}
    assert hospital.events_by_reason["left out: billing code"] == 2
    assert "CODE_STATUS//dnr" in hospital.codes["code"].gather(pl.concat(hospital.shards)["code"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / "clif_adt.parquet").unlink(), "has no table clif_adt. Add it"),
        (lambda folder: (folder / "clif_labs.fst").touch(), "clif_labs.fst is in a form that is not read"),
        (
            lambda folder: pl.DataFrame({"hospitalization_id": ["H1"]}).write_parquet(folder / "clif_vitals.parquet"),
            "clif_vitals.parquet has no column recorded_dttm, vital_category, vital_value",
        ),
    ],
)
def test_a_missing_table_or_column_is_named_before_any_job(tmp_path, change, message):
    change(folder := write_clif(tmp_path / "clif"))
    with pytest.raises(RepbenchError, match=message):
        plan(data=str(folder))


def test_a_hospitalization_of_two_patients_is_refused(tmp_path):
    stay = {"hospitalization_id": "H1", "admission_dttm": at(0), "discharge_dttm": at(50), "discharge_category": "Home"}
    with pytest.raises(RepbenchError, match="gives one hospitalization_id to several patients"):
        read(tmp_path, patients=2, hospitalization=[stay | {"patient_id": n} for n in (1, 2)])


def test_a_copy_of_its_meds_is_recognised(tmp_path):
    read(tmp_path, patients=5, adt=[move(0, 100, "icu")])
    assert plan(data=str(tmp_path / "meds")).site == site("clif_tables")
