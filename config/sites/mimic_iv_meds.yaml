# MIMIC-IV through its official MEDS ETL, release 0.2. Bedside charting is filed under LAB, with six-digit items.
# A lab is written twice; the timeline takes the result and leaves the specimen row.

extends: mimic_iv

recognise:
  columns: null
  codes: [HOSPITAL_ADMISSION//*//*, "LAB//RESULT//5????//*"]
  distinctive_codes: null
  left_out: [LAB//SPECIMEN_COLLECTED//*]

columns:
  onset_time: null
  reference_range: null

coding:
  families:
    lab: [LAB//RESULT//*]
    vital: ["LAB//2?????//*"]
    output: [SUBJECT_FLUID_OUTPUT//*]
    procedure: [PROCEDURE//START//*, PROCEDURE//END//*]

concepts:
  potassium: {codes: [LAB//RESULT//50971//*, LAB//RESULT//50822//*]}
  hemoglobin: {codes: [LAB//RESULT//51222//*, LAB//RESULT//50811//*]}
  glucose: {codes: [LAB//RESULT//50931//*, LAB//RESULT//50809//*]}
  sodium: {codes: [LAB//RESULT//50983//*, LAB//RESULT//50824//*, LAB//RESULT//52623//*]}
  creatinine: {codes: [LAB//RESULT//50912//*]}
  troponin: {codes: [LAB//RESULT//51003//*, LAB//RESULT//51002//*]}
  bnp: {codes: [LAB//RESULT//50963//*]}
  bnp_or_osmolality: {codes: [LAB//RESULT//50963//*, LAB//RESULT//50964//*]}
  heart_rate: {codes: [LAB//220045//*]}
  sbp: {codes: [LAB//220050//*, LAB//220179//*, LAB//225309//*]}
  dbp: {codes: [LAB//220180//*, LAB//220051//*, LAB//225310//*, LAB//224643//*, LAB//227242//*]}
  map: {codes: [LAB//220052//*, LAB//220181//*, LAB//225312//*]}
  ventilation: {codes: [PROCEDURE//START//224385, PROCEDURE//START//225792]}
  crrt: {codes: [LAB//227290//*, PROCEDURE//START//225802]}
  hemodialysis: {codes: [LAB//226499//*, PROCEDURE//START//225441]}
