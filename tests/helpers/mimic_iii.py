"""Six invented patients and their notes, in MIMIC-III's tables."""

from helpers.text_forms import TEXT_FORMS

ADMISSIONS = """SUBJECT_ID,HADM_ID,ADMITTIME,DISCHTIME,DEATHTIME,HOSPITAL_EXPIRE_FLAG
1,10,2150-01-01 08:00:00,2150-01-03 12:00:00,2150-01-03 10:00:00,1
2,20,2150-01-01 08:00:00,2150-01-02 07:59:00,,0
3,30,2150-01-01 08:00:00,2150-01-05 08:00:00,,0
4,40,2150-01-01 08:00:00,2150-01-05 08:00:00,,0
4,41,2151-01-01 08:00:00,2151-01-05 08:00:00,,0
5,50,2150-01-01 08:00:00,2150-01-05 08:00:00,,0
6,60,2150-01-01 08:00:00,2150-01-05 08:00:00,,0
"""
# The second turns 18 on the day of admission, and the third a day later. The first is over 89, as MIMIC shifts it.
PATIENTS = "SUBJECT_ID,DOB\n1,1850-01-01\n2,2132-01-01\n3,2132-01-02\n4,2100-01-01\n5,2100-01-01\n6,2100-01-01\n"
DIAGNOSES = "SUBJECT_ID,HADM_ID,ICD9_CODE\n1,10,4019\n1,10,V486\n2,20,486\n2,20,40190\n"
NOTEEVENTS = """SUBJECT_ID,HADM_ID,CHARTDATE,CHARTTIME,STORETIME,CATEGORY,ISERROR,TEXT
1,10,2150-01-03,2150-01-03 10:00:00,2150-01-03 11:00:00,Nursing,,at death
1,10,2150-01-03,2150-01-03 10:00:01,,Nursing,,after death
1,10,2150-01-03,,,Discharge summary,,summary
1,10,2150-01-04,2150-01-04 00:00:00,,Nursing,,next day
1,10,2150-01-01,,,ECG,,dated
1,10,2150-01-01,2150-01-01 09:00:00,2150-01-02 08:00:00,Physician ,,"Dr [**Name 7**] said ""café"", twice.
Hb 7.5 today"
1,10,2150-01-01,2150-01-01 11:00:00,2150-01-02 08:00:01,Nursing,,stored late
1,10,2150-01-01,2150-01-01 12:00:00,,Nursing,1,wrong
1,10,2150-01-01,2150-01-01 12:00:00,,Nursing,," 12. "
1,10,,,,Nursing,,untimed
1,,2150-01-02,2150-01-02 12:00:00,,Radiology,,within
1,,2149-06-01,2149-06-01 12:00:00,,Radiology,,outpatient
1,99,2150-01-02,2150-01-02 12:00:00,,Nursing,,misfiled
2,20,2150-01-01,2150-01-01 09:00:00,,Nursing,,adult
3,30,2150-01-01,2150-01-01 09:00:00,,Nursing,,child
4,40,2150-01-01,2150-01-01 09:00:00,,Nursing,,twice here
5,50,2150-01-01,2150-01-01 09:00:00,,Nursing,,
6,60,2150-01-05,,,Discharge summary,,summary alone
"""
TABLES = {"ADMISSIONS": ADMISSIONS, "PATIENTS": PATIENTS, "DIAGNOSES_ICD": DIAGNOSES, "NOTEEVENTS": NOTEEVENTS}


def mimic_iii(folder, form="plain", rename=str):
    folder.mkdir()
    for name, text in TABLES.items():
        (folder / rename(f"{name}.csv")).write_bytes(TEXT_FORMS[form](text))
    return folder
