# MIMIC-IV in the benchmark paper's codes: what repbench makes of the raw tables, and what its simulator writes.

recognise:
  columns: [hadm_id, ref_range_lower, ref_range_upper]
  codes: [HOSPITAL_ADMISSION//*//*, "LAB//5????//*"]

columns:
  admission_id: hadm_id
  onset_time: onset_time
  reference_range: [ref_range_lower, ref_range_upper]

coding:
  admission: [HOSPITAL_ADMISSION//*//*]
  discharge: [HOSPITAL_DISCHARGE//*]
  died_at_discharge: ["*died*", "*expired*", dead, death]
  icu_admission: [ICU_ADMISSION//*]
  billing: [DIAGNOSIS//*, DRG//*, HCPCS//*, PROCEDURE//ICD*]
  attributes:
    race: [RACE//*]
    language: [LANGUAGE//*]
    sex: [GENDER//*]
    insurance: [INSURANCE//*]
    marital_status: [MARITAL_STATUS//*]
  families:
    lab: [LAB//*]
    vital: [VITAL//*]
    medication: [MEDICATION//*]
    infusion: [INFUSION_START//*, INFUSION_END//*, SUBJECT_WEIGHT_AT_INFUSION//*]
    output: [FLUID_OUTPUT//*]
    procedure: [PROCEDURE//*, PROCEDURE_END//*]
    movement: [TRANSFER_TO//*, ICU_ADMISSION//*, ICU_DISCHARGE//*]

code_maps:
  mapped: clif_as_published
  mapped_curated: clif_accepted

concepts:
  potassium: {codes: [LAB//50971//*, LAB//50822//*]}
  hemoglobin: {codes: [LAB//51222//*, LAB//50811//*]}
  glucose: {codes: [LAB//50931//*, LAB//50809//*]}
  sodium: {codes: [LAB//50983//*, LAB//50824//*, LAB//52623//*]}
  creatinine: {codes: [LAB//50912//*]}
  troponin: {codes: [LAB//51003//*, LAB//51002//*]}
  bnp: {codes: [LAB//50963//*]}
  bnp_or_osmolality: {codes: [LAB//50963//*, LAB//50964//*]}
  heart_rate: {codes: [VITAL//220045//*], plausible: [20, 300]}
  sbp: {codes: [VITAL//220050//*, VITAL//220179//*, VITAL//225309//*], plausible: [20, 300]}
  dbp:
    codes:
      - VITAL//220180//*
      - VITAL//220051//*
      - VITAL//225310//*
      - VITAL//224643//*
      - VITAL//227242//*
    plausible: [20, 300]
  map: {codes: [VITAL//220052//*, VITAL//220181//*], plausible: [10, 250]}
  icu_admission: {codes: [ICU_ADMISSION//*]}
  icu_discharge: {codes: [ICU_DISCHARGE//*]}
  ventilation: {codes: [PROCEDURE//224385, PROCEDURE//225792]}
  vasopressor:
    codes:
      - INFUSION_START//221906
      - INFUSION_START//221289
      - INFUSION_START//222315
      - INFUSION_START//221749
      - INFUSION_START//229617
      - INFUSION_START//221662
      - INFUSION_START//221653
  crrt: {codes: [VITAL//227290//*, PROCEDURE//225802]}
  hemodialysis: {codes: [VITAL//226499//*, PROCEDURE//225441]}
