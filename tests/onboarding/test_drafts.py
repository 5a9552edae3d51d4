"""What `site: auto` refuses, and the drafts that `repbench inspect` makes for such data."""

import polars as pl
import pytest

from helpers.hospitals import at, ingest, plan
from helpers.meds_folders import saved
from helpers.raw_mimic import TABLES
from repbench.cli import main
from repbench.errors import RepbenchError

COLUMNS = {"subject_id": pl.Int64, "time": pl.Datetime("us"), "code": pl.String, "numeric_value": pl.Float32}


def meds(tmp_path, events, descriptions=None):
    """Twenty patients who all have these events, each an hour, a code and a value."""
    rows = [(n, at(hour), code, value) for n in range(20) for hour, code, value in events]
    files = {"data/0.parquet": pl.DataFrame(rows, COLUMNS, orient="row")}
    if descriptions:
        files["metadata/codes.parquet"] = pl.DataFrame(
            list(descriptions.items()), ["code", "description"], orient="row"
        )
    return saved(tmp_path / "given", files, splits=None)


def inspected(data, tmp_path, capsys):
    main(["inspect", str(data), "--output", str(tmp_path / "site.yaml")])
    return str(tmp_path / "site.yaml"), capsys.readouterr().out


def clif_with_drugs(tmp_path, drugs):
    """Of each patient's 100 events, this many are drugs, which the site clif has no family for."""
    stay = [
        (1, "HOSPITAL_ADMISSION//ED", None),
        (2, "LAB//creatinine//mg/dL", 1),
        (99, "HOSPITAL_DISCHARGE//Home", None),
    ]
    vitals = [(3 + n / 2, "VITAL//heart_rate//bpm", 80) for n in range(97 - drugs)]
    events = [*stay, *vitals, *((3 + n, "MEDICATION//heparin", None) for n in range(drugs))]
    return meds(tmp_path, events, {"VITAL//heart_rate//bpm": "Pulse, by any method"})


def test_auto_takes_a_site_that_recognises_95_percent(tmp_path):
    assert plan(data=clif_with_drugs(tmp_path, 5)).site_name == "clif"


def test_auto_refuses_one_that_recognises_less_and_its_advice_works(tmp_path, capsys):
    data = clif_with_drugs(tmp_path, 6)
    with pytest.raises(RepbenchError, match=r"recognises only 94% of its events.*repbench inspect.*set site: clif"):
        plan(data=data)
    assert plan(data=data, site="clif").site_name == "clif"
    draft, printed = inspected(data, tmp_path, capsys)
    assert "VITAL//heart_rate//bpm: Pulse, by any method" in printed
    assert "Check that these were known at their time: MEDICATION//*" in printed
    assert {"MEDICATION//heparin", "VITAL//heart_rate//bpm"} <= set(
        ingest(tmp_path / "meds", data=data, site=draft).fit().codes
    )


def test_the_draft_for_eicu_through_its_meds_converter_works_unedited(tmp_path, capsys):
    vital, treated = "VITALS//PERIODIC//", "TREATMENT//ENTERED//"
    events = [
        (-500_000, "MEDS_BIRTH", None),
        (None, "GENDER//Female", None),
        (1, "HOSPITAL_ADMISSION//Floor//South//f//100 - 249", None),
        (2, "ICU_ADMISSION//Floor//admit", None),
        (2, "ICU_ADMISSION_WEIGHT", 70),
        (2, "ADMISSION_DIAGNOSIS//admission diagnosis|Sepsis", None),
        (3, "DIAGNOSIS//renal|acute renal failure", None),
        (3, "MEDICATION//STOPPED//norepinephrine", None),
        (3, f"{treated}pulmonary|mechanical ventilation|non-invasive ventilation", None),
        (29, "LAB//SPECIMEN_DRAWN//creatinine//mg/dL", None),
        (30, "LAB//RESULT//creatinine//mg/dL", 2.5),
        (30, "LAB//RESULT//urinary creatinine//mg/dL", 30),
        (30, f"{vital}HEARTRATE", 135),
        (30, f"{vital}BP//SYSTEMIC_SYSTOLIC", 110),
        (31, "VITALS//APERIODIC//BP//NONINVASIVE_SYSTOLIC", 120),
        (32, f"{vital}BP//PULM_ART_SYSTOLIC", 130),
        (33, f"{treated}pulmonary|ventilation and oxygenation|mechanical ventilation", None),
        (34, f"{treated}cardiovascular|shock|vasopressors|norepinephrine > 0.1 micrograms/kg/min", None),
        (60, "ICU_DISCHARGE//Expired//Death", None),
        (60, "ICU_DISCHARGE_WEIGHT", 71),
        (61, "HOSPITAL_DISCHARGE//Expired//Death", None),
    ]
    data = meds(tmp_path, events)
    hospital = ingest(tmp_path / "meds", data=data, site=inspected(data, tmp_path, capsys)[0])
    expected = {"los_hours": 60, "peak_creatinine": 2.5, "max_sbp": 120}
    expected |= dict.fromkeys(("mortality", "long_icu_stay", "tachycardia", "imv", "vasopressor"), 1)
    assert {name: list(hospital.labels(name).values()) for name in expected} == {
        name: [value] * 20 for name, value in expected.items()
    }
    assert not [code for code in hospital.fit().codes if "DIAGNOSIS" in code]


def test_a_draft_that_is_not_filled_in_says_so(tmp_path, capsys):
    data = meds(tmp_path, [(1, "A//1", None), (2, "B//2", 3), (50, "C//3", None)])
    draft, printed = inspected(data, tmp_path, capsys)
    assert "To do: Replace FILL_IN in coding.admission with the codes that begin a stay" in printed
    keys = "coding.admission and coding.discharge and coding.families"
    with pytest.raises(RepbenchError, match=f"is a draft that is not filled in. Replace FILL_IN under {keys} with"):
        plan(data=data, site=draft)


def test_raw_mimic_is_described_by_its_dictionaries(tmp_path, capsys):
    tables = TABLES | {
        "hosp/d_labitems": "itemid,label,fluid\n50971,Potassium,Blood\n",
        "icu/d_items": "itemid,label\n221906,Norepinephrine\n",
    }
    data = saved(tmp_path / "raw", {f"{name}.csv": text.encode() for name, text in tables.items()}, splits=None)
    lines = [line.split() for line in inspected(data, tmp_path, capsys)[1].splitlines()]
    assert ["potassium", "LAB//50971//*", "Potassium,", "Blood"] in lines
    assert ["vasopressor", "INFUSION_START//221906", "Norepinephrine"] in lines


def test_a_drafted_stay_of_one_row_ends_with_its_admission_and_not_its_icu_stay(tmp_path, capsys):
    data = meds(tmp_path, [(1, "ADMISSION//ED", None), (2, "ICU_ADMISSION//MICU", None), (3, "LAB//1", 1)])
    rows = pl.read_parquet(f"{data}/data/0.parquet")
    ends = pl.col("code").replace_strict({"ADMISSION//ED": at(201), "ICU_ADMISSION//MICU": at(41)}, default=None)
    rows.with_columns(end=ends).write_parquet(f"{data}/data/0.parquet")
    hospital = ingest(tmp_path / "meds", data=data, site=inspected(data, tmp_path, capsys)[0])
    assert set(hospital.labels("los_hours").values()) == {200}


def test_a_draft_that_extends_a_site_leaves_its_codes_where_they_were(tmp_path, capsys):
    placed = ["LAB//RESULT//50971//mEq/L", "LAB//220045//bpm", "LAB//SPECIMEN_COLLECTED//50971//mEq/L"]
    stay = [(1, "HOSPITAL_ADMISSION//URGENT//ED", None), (99, "HOSPITAL_DISCHARGE//HOME", None)]
    data = meds(tmp_path, [*stay, *((2, code, 1) for code in (*placed, "LAB//OWN//1"))])
    coding = plan(data=data, site=inspected(data, tmp_path, capsys)[0]).site.coding
    assert [coding.role_and_family(code)[1] for code in (*placed, "LAB//OWN//1")] == ["lab", "vital", None, "lab"]


def test_meds_shards_that_are_named_like_eicus_tables_are_meds(tmp_path):
    shard = pl.read_parquet(f"{clif_with_drugs(tmp_path, 0)}/data/0.parquet")
    shards = {"patient.parquet": shard.filter(pl.col("subject_id") < 9), "lab.parquet": shard.filter(subject_id=9)}
    assert plan(data=saved(tmp_path / "flat", shards, splits=None)).site_name == "clif"
