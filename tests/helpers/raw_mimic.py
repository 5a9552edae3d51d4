"""Two invented patients in MIMIC-IV's raw tables, and the events that they should give."""

from datetime import datetime
from pathlib import Path

from helpers.hospitals import read_meds
from repbench.sources.reading import SourceReading
from repbench.sources.registry import add_source, locate
from repbench.sources.writer import writing_meds

TABLES = {
    "hosp/admissions": """\
subject_id,hadm_id,admittime,dischtime,deathtime,admission_type,admission_location,discharge_location,insurance,language,marital_status,race
1,11,2150-01-01 08:00:00,2150-01-04 08:00:00,2150-01-04 07:30:00,URGENT,CLINIC,DIED,Medicare,English,,WHITE
""",
    "hosp/patients": """\
subject_id,gender,anchor_age,anchor_year,anchor_year_group,dod
1,F,60,2149,2011 - 2013,2150-01-04
2,M,30,2160,2011 - 2013,2170-05-06
""",
    "hosp/transfers": """\
subject_id,hadm_id,eventtype,careunit,intime
1,11,discharge,,2150-01-04 08:00:00
""",
    "hosp/labevents": """\
subject_id,hadm_id,itemid,charttime,storetime,valuenum,valueuom,ref_range_lower,ref_range_upper,comments
1,11,50971,2150-01-01 09:00:00,2150-01-01 10:00:00,5.5,µEq/L,3.5,5,"Hemolysed, ""slightly"";
repeat"
1,11,50971,2150-01-02 09:00:00,,, ,,,___
2,,50912,2161-01-01 09:00:00,2161-01-01 10:00:00,1.25,mg/dL,,,
""",
    "hosp/emar": """\
subject_id,hadm_id,charttime,medication,event_txt,storetime
1,11,2150-01-01 11:00:00,"St John's wort'); --",,2150-01-01 11:05:00
""",
    "icu/icustays": """\
subject_id,hadm_id,first_careunit,last_careunit,intime,outtime
1,11,MICU,SICU,2150-01-01 12:00:00,2150-01-03 12:00:00
1,11,SICU,SICU,2150-01-04 01:00:00,
""",
    "icu/chartevents": """\
subject_id,hadm_id,charttime,storetime,itemid,valuenum,valueuom
1,11,2150-01-01 13:00:00,2150-01-01 13:10:00,220045,88,bpm
""",
    "icu/inputevents": """\
subject_id,hadm_id,starttime,endtime,storetime,itemid,rate,patientweight
1,11,2150-01-01 14:00:00,2150-01-02 14:00:00,2150-01-01 14:30:00,221906,0.25,70
""",
    "icu/outputevents": """\
subject_id,hadm_id,charttime,storetime,itemid,value,valueuom
1,11,2150-01-01 15:00:00,2150-01-01 15:01:00,226559,150,ml
""",
    "icu/procedureevents": """\
subject_id,hadm_id,starttime,endtime,storetime,itemid
1,11,2150-01-01 16:00:00,2150-01-03 10:00:00,2150-01-03 11:00:00,225792
""",
}


def january(day, hour, minute=0):
    return datetime(2150, 1, day, hour, minute)


def row(time, code, value=None, onset=None, normal=(None, None), patient=1, admission=11):
    return (patient, time, code, value, admission, onset, *normal)


EVENTS = {
    row(None, "GENDER//F", admission=None),
    row(datetime(2089, 1, 1), "MEDS_BIRTH", admission=None),
    row(january(1, 8), "HOSPITAL_ADMISSION//URGENT//CLINIC"),
    row(january(1, 8), "RACE//WHITE"),
    row(january(1, 8), "LANGUAGE//English"),
    row(january(1, 8), "INSURANCE//Medicare"),
    row(january(1, 8), "MARITAL_STATUS//UNK"),
    row(january(1, 10), "LAB//50971//µEq/L", 5.5, january(1, 9), (3.5, 5)),
    row(january(1, 11, 5), "MEDICATION//St John's wort'); --//UNK", None, january(1, 11)),
    row(january(1, 12), "ICU_ADMISSION//MICU"),
    row(january(1, 13, 10), "VITAL//220045//bpm", 88, january(1, 13)),
    row(january(1, 14, 30), "INFUSION_START//221906", 0.25, january(1, 14)),
    row(january(1, 14, 30), "SUBJECT_WEIGHT_AT_INFUSION//KG", 70, january(1, 14)),
    row(january(1, 15, 1), "FLUID_OUTPUT//226559//ml", 150, january(1, 15)),
    row(january(2, 9), "LAB//50971//UNK", None, january(2, 9)),
    row(january(2, 14), "INFUSION_END//221906", None, january(2, 14)),
    row(january(3, 11), "PROCEDURE//225792", None, january(1, 16)),
    row(january(3, 11), "PROCEDURE_END//225792", None, january(3, 10)),
    row(january(3, 12), "ICU_DISCHARGE//SICU"),
    row(january(4, 1), "ICU_ADMISSION//SICU"),
    row(january(4, 7, 30), "MEDS_DEATH", admission=None),
    row(january(4, 8), "TRANSFER_TO//discharge//UNK"),
    row(january(4, 8), "HOSPITAL_DISCHARGE//DIED"),
    row(None, "GENDER//M", patient=2, admission=None),
    row(datetime(2130, 1, 1), "MEDS_BIRTH", patient=2, admission=None),
    row(datetime(2161, 1, 1, 10), "LAB//50912//mg/dL", 1.25, datetime(2161, 1, 1, 9), patient=2, admission=None),
    row(datetime(2170, 5, 6, 23, 59, 59), "MEDS_DEATH", patient=2, admission=None),
}


def write_raw(folder, save=lambda path, text: path.write_bytes(text.encode()), suffix=".csv"):
    for table, text in TABLES.items():
        path = Path(folder, table + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path, text)
    return folder


def read_raw(raw, target, **settings):
    with writing_meds(target, "raw", shards=2, split_seed=0, reading=SourceReading(**settings)) as writer:
        add_source(writer, locate(raw, writer.reading.encoding))
    return read_meds(target)
