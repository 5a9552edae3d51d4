# MIMIC-IV through earlier releases of its official MEDS ETL. Demographics are columns of the admission row.

extends: mimic_iv_meds

recognise:
  columns: [hadm_id, race, insurance]
  codes: [HOSPITAL_ADMISSION//*//*, "LAB//5????//*"]
  distinctive_codes: ["LAB//2?????//*"]

columns:
  as_events: {race: RACE, language: LANGUAGE, insurance: INSURANCE, marital_status: MARITAL_STATUS}

coding:
  delay_hours: {lab: 3.4}  # Labs are stamped when drawn. In the demo, 95% are reported within this time.
  families:
    lab: ["LAB//5????//*"]

concepts:
  potassium: {codes: [LAB//50971//*, LAB//50822//*]}
  hemoglobin: {codes: [LAB//51222//*, LAB//50811//*]}
  glucose: {codes: [LAB//50931//*, LAB//50809//*]}
  sodium: {codes: [LAB//50983//*, LAB//50824//*, LAB//52623//*]}
  creatinine: {codes: [LAB//50912//*]}
  troponin: {codes: [LAB//51003//*, LAB//51002//*]}
  bnp: {codes: [LAB//50963//*]}
  bnp_or_osmolality: {codes: [LAB//50963//*, LAB//50964//*]}
