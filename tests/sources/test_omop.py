"""OMOP as meds_etl writes it, and raw tables that need a converter."""

import polars as pl
import pytest

from helpers.hospitals import at, ingest, plan, site, write_site
from helpers.meds_folders import saved
from repbench.errors import RepbenchError
from repbench.sources.layout import read_code_descriptions

ICU = "Visit/OMOP4822460"
SCHEMA = {
    "subject_id": pl.Int64,
    "visit_id": pl.String,
    "time": pl.Datetime("us"),
    "code": pl.String,
    "table": pl.String,
    "end": pl.Datetime("us"),
    "numeric_value": pl.Float32,
    "unit": pl.String,
}


def row(hour, code, table, end=None, value=None, unit=None):
    return at(hour), code, table, at(end), value, unit


def measured(hour, code, value, unit):
    return row(hour, f"LOINC/{code}", "measurement", value=value, unit=unit)


def omop(tmp_path, *visits, **config):
    """Each visit is a list of rows, of a patient of its own. Every one is an inpatient from hour 1 to hour 79."""
    visits = [[row(1, "Visit/IP", "visit", 79), measured(2, "2823-3", 4, "mmol/L"), *rows] for rows in visits]
    rows = pl.DataFrame([(n, str(n), *each) for n, rows in enumerate(visits, 1) for each in rows], SCHEMA, orient="row")
    codes = pl.DataFrame({"code": ["LOINC/2823-3"], "description": ["Potassium in\nserum"]})
    data = saved(tmp_path / "omop", {"data/0.parquet": rows, "metadata/codes.parquet": codes}, splits=None)
    return ingest(tmp_path / "meds", data=data, **config)


def test_a_stay_is_one_row_with_its_end_whatever_else_has_its_code(tmp_path):
    details = [row(1, "Visit/IP", "visit_detail", 20), row(20, "Visit/IP", "visit_detail", 79)]
    discharged_to = row(79, "Visit/IP", "visit", 79)
    hospital = omop(tmp_path, [], details, [discharged_to], [], [])
    assert hospital.site == site("omop_meds")
    assert hospital.labels("los_hours") == dict.fromkeys(range(1, 6), 78)


def test_where_a_patient_went_decides_a_death_and_is_no_event_or_admission(tmp_path):
    hospital = omop(
        tmp_path, [row(79, "SNOMED/419099009", "visit", 79)], [row(79, "Visit/IP", "visit", 79)], [], [], []
    )
    assert hospital.labels("mortality") == {1: 1, 2: 0, 3: 0, 4: 0, 5: 0}
    assert not [code for code in hospital.fit().codes if "419099009" in code or "DISCHARGED_TO" in code]
    assert len(hospital.cohort.stays) == 5


def test_icu_stays_that_overlap_are_not_added_up(tmp_path):
    overlapping, touching = (
        [row(3, ICU, "visit_detail", 40), row(start, ICU, "visit_detail", 60)] for start in (5, 40)
    )
    assert omop(tmp_path, overlapping, touching, [], [], []).labels("long_icu_stay") == {2: 1}


def test_an_exact_drug_matches_its_dose_in_any_unit_and_no_other_code_that_begins_with_it(tmp_path):
    path = write_site(tmp_path / "site.yaml", "omop_meds", concepts={"vasopressor": {"codes": ["RxNorm//1"]}})
    given, withheld = row(40, "RxNorm//1", "drug", value=5, unit="mcg/min"), row(40, "RxNorm//1//Not Given", "drug")
    hospital = omop(tmp_path, [given], [withheld], [], [], [], site=str(path))
    assert hospital.labels("vasopressor") == {1: 1, 2: 0, 3: 0, 4: 0, 5: 0}


def test_a_visit_detail_in_intensive_care_is_an_icu_stay(tmp_path):
    stays = ([row(start, ICU, "visit_detail", end)] for start, end in ((3, 60), (3, 40), (30, 50)))
    hospital = omop(tmp_path, *stays, [], [])
    assert hospital.labels("long_icu_stay") == {1: 1, 2: 0}
    assert hospital.labels("icu_admission") == {3: 1, 4: 0, 5: 0}


def test_an_exact_code_matches_each_unit_and_an_unknown_unit_gives_no_label(tmp_path):
    results = [
        ("2160-0", 1.5, "mg/dL"),
        ("14682-9", 177, "UCUM/umol/L"),
        ("2160-0", 0.02, "g/L"),
        ("2160-01", 9, "mg/dL"),
    ]
    hospital = omop(tmp_path, *([measured(40, *each)] for each in results), [measured(40, "8867-4", 140, "UCUM//min")])
    assert hospital.labels("peak_creatinine") == pytest.approx({1: 1.5, 2: 2.0}, abs=0.01)
    assert hospital.labels("tachycardia") == {5: 1}
    assert hospital.site.coding.role_and_family("LOINC/8867-4//in///min") == ("event", "vital")


def test_a_users_exact_codes_match_their_units_too(tmp_path):
    path = write_site(tmp_path / "site.yaml", "omop_meds", concepts={"creatinine": {"codes": ["LOINC/1"]}})
    hospital = omop(tmp_path, *[[measured(40, "1", 1.5, "mg/dL")]] * 5, site=str(path))
    assert hospital.labels("peak_creatinine") == dict.fromkeys(range(1, 6), 1.5)


def test_a_condition_reaches_no_timeline_and_a_procedure_with_its_code_does(tmp_path):
    hospital = omop(tmp_path, *[[row(1, "SNOMED/1", "condition"), row(5, "SNOMED/1", "procedure")]] * 5)
    assert [code for code in hospital.fit().codes if "SNOMED" in code] == ["SNOMED/1"]
    assert hospital.events_by_reason["left out: billing code"] == 5


def test_a_description_follows_its_code_into_each_unit(tmp_path):
    omop(tmp_path, *[[]] * 5)
    assert read_code_descriptions(tmp_path / "meds") == {"LOINC/2823-3//in//mmol/L": "Potassium in serum"}


@pytest.mark.parametrize(
    ("names", "command"),
    [
        (["PERSON.csv", "VISIT_OCCURRENCE.csv"], "meds_etl_omop '.*St Jean' omop-meds"),
        (["person/0.csv.gz", "measurement/0.csv.gz"], "meds_etl_omop '.*St Jean' omop-meds"),
        (["patient.csv.gz", "vitalPeriodic.csv.gz"], "MEDS_extract-eICU .*raw_input_dir='.*St Jean'"),
    ],
)
def test_raw_tables_get_their_converters_command(tmp_path, names, command):
    with pytest.raises(RepbenchError, match=f"pip install .*\n +{command}"):
        plan(data=saved(tmp_path / "St Jean", dict.fromkeys(names, b"id\n1\n"), splits=None))
