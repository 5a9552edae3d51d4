# OMOP through meds_etl. A code is VOCABULARY/CODE, and a visit's id, its end and a value's unit are columns.

recognise:
  columns: [table, visit_id, end]
  codes: [Visit/*, LOINC/*]
  left_out: [Ethnicity/*]

columns:
  admission_id: visit_id
  end_time: end
  unit: unit
  unit_prefix: UCUM/
  table: table
  stay_table: visit
  # A visit's details repeat its code, conditions share SNOMED with procedures, and notes share LOINC with labs.
  prefixed_tables: [visit_detail, condition, note]

coding:
  admission: [Visit/IP, Visit/ERIP, CMS Place of Service/21]
  discharge: [END//Visit/IP, END//Visit/ERIP, END//CMS Place of Service/21]
  death: [MEDS_DEATH, DISCHARGED_TO//SNOMED/419099009]
  icu_admission: [VISIT_DETAIL//Visit/OMOP4822460]
  # A condition is often coded in hindsight, and then dated at the start of its visit.
  billing: [CONDITION//*, ICD*, CPT4/*, HCPCS/*, DRG/*, Revenue Code/*]
  attributes:
    race: [Race/*]
    sex: [Gender/*]
  families:
    vital:
      - LOINC/8867-4  # Heart rate
      - LOINC/8480-6  # Systolic pressure
      - LOINC/8462-4  # Diastolic pressure
      - LOINC/8478-0  # Mean pressure
      - LOINC/76215-3  # The same three, invasive
      - LOINC/76213-8
      - LOINC/76214-6
      - LOINC/76534-7  # And noninvasive
      - LOINC/76535-4
      - LOINC/76536-2
      - LOINC/9279-1  # Respiratory rate
      - LOINC/8310-5  # Temperature
      - LOINC/59408-5  # Pulse oximetry
      - LOINC/29463-7  # Weight
      - LOINC/8302-2  # Height
      - LOINC/39156-5  # Body mass index
    lab: [LOINC/*]
    medication: [RxNorm*, NDC/*, CVX/*]
    procedure: [SNOMED/*]
    movement: [Visit/*, VISIT_DETAIL//*, END//VISIT_DETAIL//*, CMS Place of Service/*, CARE_SITE/*]

# Units are spelled as in UCUM, or as hospitals write them. meds_etl gives the latter where there is one.
concepts:
  potassium:
    codes: [LOINC/2823-3, LOINC/6298-4]
    units: &millimolar {mEq/L: 1, mmol/L: 1, 10*-3.eq/L: 1}
  sodium:
    codes: [LOINC/2951-2, LOINC/2947-0]
    units: *millimolar
  hemoglobin:
    codes: [LOINC/718-7, LOINC/30313-1, LOINC/59260-0]
    units: {g/dL: 1, g/L: 0.1, mmol/L: 1.611}
  glucose:
    codes: [LOINC/2345-7, LOINC/2339-0, LOINC/14749-6, LOINC/15074-8]
    units: {mg/dL: 1, mmol/L: 18.016}
  creatinine:
    codes: [LOINC/2160-0, LOINC/38483-4, LOINC/14682-9]
    units: {mg/dL: 1, umol/L: 0.011312}
  troponin:
    codes: [LOINC/6598-7, LOINC/10839-9, LOINC/67151-1, LOINC/89579-7]
    units: {ng/mL: 1, ug/L: 1, ng/L: 0.001, pg/mL: 0.001}
  bnp:
    codes: [LOINC/33762-6]  # NT-proBNP, as in MIMIC-IV.
    units: {pg/mL: 1, ng/L: 1}
  heart_rate:
    codes: [LOINC/8867-4]
    units: {/min: 1, bpm: 1, beats/min: 1, "{beats}/min": 1}
  sbp:
    codes: [LOINC/8480-6, LOINC/76215-3, LOINC/76534-7]
    units: &pressure {mmHg: 1, "mm[Hg]": 1, kPa: 7.50062}
  dbp:
    codes: [LOINC/8462-4, LOINC/76213-8, LOINC/76535-4]
    units: *pressure
  map:
    codes: [LOINC/8478-0, LOINC/76214-6, LOINC/76536-2]
    units: *pressure
  icu_admission:
    codes: [VISIT_DETAIL//Visit/OMOP4822460]
  icu_discharge:
    codes: [END//VISIT_DETAIL//Visit/OMOP4822460]
