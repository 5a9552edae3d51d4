# MEDS whose labs and vitals carry CLIF category names. Events join an admission by time.
# Concepts name their units, so that a value on another scale can't meet a threshold.

recognise:
  codes: [HOSPITAL_ADMISSION//*, LAB//creatinine//*, VITAL//heart_rate//*]

coding:
  admission: [HOSPITAL_ADMISSION//*]
  discharge: [HOSPITAL_DISCHARGE//*]
  died_at_discharge: ["*died*", "*expired*", dead, death]
  icu_admission: [ICU_ADMISSION//*]
  billing: [DIAGNOSIS//*, DRG//*, HCPCS//*, PROCEDURE//ICD*]
  attributes:
    race: [RACE//*]
    sex: [GENDER//*]
  families:
    lab: [LAB//*]
    vital: [VITAL//*]
    output: [FLUID_OUTPUT//*]
    movement: [ICU_ADMISSION//*, ICU_DISCHARGE//*]

concepts:
  potassium: {codes: [LAB//potassium//mmol/L, LAB//potassium//mEq/L]}
  hemoglobin: {codes: [LAB//hemoglobin//g/dL]}
  glucose: {codes: [LAB//glucose_serum//mg/dL]}
  sodium: {codes: [LAB//sodium//mmol/L, LAB//sodium//mEq/L]}
  creatinine: {codes: [LAB//creatinine//mg/dL]}
  troponin: {codes: [LAB//troponin_t//ng/mL, LAB//troponin_i//ng/mL]}
  heart_rate: {codes: [VITAL//heart_rate//*], plausible: [20, 300]}
  sbp: {codes: [VITAL//sbp//mmHg], plausible: [20, 300]}
  dbp: {codes: [VITAL//dbp//mmHg], plausible: [20, 300]}
  map: {codes: [VITAL//map//mmHg], plausible: [10, 250]}
  icu_admission: {codes: [ICU_ADMISSION//*]}
  icu_discharge: {codes: [ICU_DISCHARGE//*]}
