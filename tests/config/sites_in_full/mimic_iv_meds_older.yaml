# MIMIC-IV through earlier releases of its official MEDS ETL. Demographics are columns of the admission row.

recognise:
  left_out: [LAB//SPECIMEN_COLLECTED//*]
  columns: [hadm_id, race, insurance]
  codes: [HOSPITAL_ADMISSION//*//*, "LAB//5????//*"]
  distinctive_codes: ["LAB//2?????//*"]

columns:
  admission_id: hadm_id
  as_events: {race: RACE, language: LANGUAGE, insurance: INSURANCE, marital_status: MARITAL_STATUS}

coding:
  admission: [HOSPITAL_ADMISSION//*//*]
  discharge: [HOSPITAL_DISCHARGE//*]
  died_at_discharge: ["*died*", "*expired*", dead, death]
  icu_admission: [ICU_ADMISSION//*]
  billing: [DIAGNOSIS//*, DRG//*, HCPCS//*, PROCEDURE//ICD*]
  duplicates: keep  # Rows that look alike are separate records, such as two drugs hung at one weight.
  delay_hours: {lab: 3.4}  # Labs are stamped when drawn. In the demo, 95% are reported within this time.
  attributes:
    race: [RACE//*]
    language: [LANGUAGE//*]
    sex: [GENDER//*]
    insurance: [INSURANCE//*]
    marital_status: [MARITAL_STATUS//*]
  families:
    lab: ["LAB//5????//*"]
    vital: ["LAB//2?????//*"]
    medication: [MEDICATION//*]
    infusion: [INFUSION_START//*, INFUSION_END//*, SUBJECT_WEIGHT_AT_INFUSION//*]
    output: [SUBJECT_FLUID_OUTPUT//*]
    procedure: [PROCEDURE//START//*, PROCEDURE//END//*]
    movement: [TRANSFER_TO//*, ICU_ADMISSION//*, ICU_DISCHARGE//*]

code_maps:
  mapped: clif_accepted
  mapped_curated: clif_accepted

# An item is always reported in one unit, so a value without a unit (UNK) is taken as it is.
concepts:
  potassium:
    codes: [LAB//50971//*, LAB//50822//*]
    units: {mEq/L: 1, mmol/L: 1, UNK: 1}
  hemoglobin:
    codes: [LAB//51222//*, LAB//50811//*]
    units: {g/dL: 1, g/L: 0.1, mmol/L: 1.611, UNK: 1}
  glucose:
    codes: [LAB//50931//*, LAB//50809//*]
    units: {mg/dL: 1, mmol/L: 18.016, UNK: 1}
  sodium:
    codes: [LAB//50983//*, LAB//50824//*, LAB//52623//*]
    units: {mEq/L: 1, mmol/L: 1, UNK: 1}
  creatinine:
    codes: [LAB//50912//*]
    units: {mg/dL: 1, umol/L: 0.011312, UNK: 1}
  troponin:
    codes: [LAB//51003//*, LAB//51002//*]
    units: {ng/mL: 1, ug/L: 1, ng/L: 0.001, UNK: 1}
  bnp:
    codes: [LAB//50963//*]
    units: {pg/mL: 1, ng/L: 1, UNK: 1}
  bnp_or_osmolality:
    codes: [LAB//50963//*, LAB//50964//*]
    units: {pg/mL: 1, mOsm/kg: 1, UNK: 1}
    plausible: [0, 500000]
    check_units: false
  heart_rate:
    codes: [LAB//220045//*]
    units: {bpm: 1, /min: 1, beats/min: 1, UNK: 1}
  sbp:
    codes: [LAB//220050//*, LAB//220179//*, LAB//225309//*]
    units: {mmHg: 1, kPa: 7.50062, UNK: 1}
  dbp:
    codes: [LAB//220180//*, LAB//220051//*, LAB//225310//*, LAB//224643//*, LAB//227242//*]
    units: {mmHg: 1, kPa: 7.50062, UNK: 1}
  map:
    codes: [LAB//220052//*, LAB//220181//*, LAB//225312//*]
    units: {mmHg: 1, kPa: 7.50062, UNK: 1}
  icu_admission:
    codes: [ICU_ADMISSION//*]
  icu_discharge:
    codes: [ICU_DISCHARGE//*]
  ventilation:
    codes: [PROCEDURE//START//224385, PROCEDURE//START//225792]
  vasopressor:
    codes:
      - INFUSION_START//221906
      - INFUSION_START//221289
      - INFUSION_START//222315
      - INFUSION_START//221749
      - INFUSION_START//229630
      - INFUSION_START//229632
      - INFUSION_START//229617
      - INFUSION_START//221662
      - INFUSION_START//221653
  crrt:
    codes: [LAB//227290//*, PROCEDURE//START//225802]
  hemodialysis:
    codes: [LAB//226499//*, PROCEDURE//START//225441]
    zero_is_absent: false  # A session that removes no fluid is charted as 0 mL.
