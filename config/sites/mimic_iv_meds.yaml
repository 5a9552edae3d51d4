# MIMIC-IV through its official MEDS ETL, release 0.2. Bedside charting is filed under LAB, with six-digit items.
# A lab is written twice; the timeline takes the result and leaves the specimen row.

recognise:
  columns: [hadm_id]
  codes: [HOSPITAL_ADMISSION//*//*, "LAB//RESULT//5????//*"]

columns:
  admission_id: hadm_id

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
    lab: [LAB//RESULT//*]
    vital: ["LAB//2?????//*"]
    medication: [MEDICATION//*]
    infusion: [INFUSION_START//*, INFUSION_END//*, SUBJECT_WEIGHT_AT_INFUSION//*]
    output: [SUBJECT_FLUID_OUTPUT//*]
    procedure: [PROCEDURE//START//*, PROCEDURE//END//*]
    movement: [TRANSFER_TO//*, ICU_ADMISSION//*, ICU_DISCHARGE//*]

code_maps:
  mapped: clif_as_published
  mapped_curated: clif_accepted

concepts:
  potassium: {codes: [LAB//RESULT//50971//*, LAB//RESULT//50822//*]}
  hemoglobin: {codes: [LAB//RESULT//51222//*, LAB//RESULT//50811//*]}
  glucose: {codes: [LAB//RESULT//50931//*, LAB//RESULT//50809//*]}
  sodium: {codes: [LAB//RESULT//50983//*, LAB//RESULT//50824//*, LAB//RESULT//52623//*]}
  creatinine: {codes: [LAB//RESULT//50912//*]}
  troponin: {codes: [LAB//RESULT//51003//*, LAB//RESULT//51002//*]}
  bnp: {codes: [LAB//RESULT//50963//*]}
  bnp_or_osmolality: {codes: [LAB//RESULT//50963//*, LAB//RESULT//50964//*]}
  heart_rate: {codes: [LAB//220045//*], plausible: [20, 300]}
  sbp: {codes: [LAB//220050//*, LAB//220179//*, LAB//225309//*], plausible: [20, 300]}
  dbp: {codes: [LAB//220180//*, LAB//220051//*, LAB//225310//*, LAB//224643//*, LAB//227242//*], plausible: [20, 300]}
  map: {codes: [LAB//220052//*, LAB//220181//*], plausible: [10, 250]}
  icu_admission: {codes: [ICU_ADMISSION//*]}
  icu_discharge: {codes: [ICU_DISCHARGE//*]}
  ventilation: {codes: [PROCEDURE//START//224385, PROCEDURE//START//225792]}
  vasopressor:
    codes:
      - INFUSION_START//221906
      - INFUSION_START//221289
      - INFUSION_START//222315
      - INFUSION_START//221749
      - INFUSION_START//229617
      - INFUSION_START//221662
      - INFUSION_START//221653
  crrt: {codes: [LAB//227290//*, PROCEDURE//START//225802]}
  hemodialysis: {codes: [LAB//226499//*, PROCEDURE//START//225441]}
