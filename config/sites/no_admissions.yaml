# Any MEDS data without admissions, such as outpatient records. It needs a label file, and is never chosen by itself.

coding:
  admission: []
  discharge: []
  billing: [DIAGNOSIS//*, DRG//*, HCPCS//*, PROCEDURE//ICD*, ICD9*, ICD10*, CPT4/*, HCPCS/*]
  attributes:
    race: [RACE//*, Race/*]
    language: [LANGUAGE//*]
    sex: [GENDER//*, Gender/*]
    insurance: [INSURANCE//*]
    marital_status: [MARITAL_STATUS//*]
  families:
    lab: [LAB//*]
    vital: [VITAL//*]
    medication: [MEDICATION//*]
    other: ["*"]
