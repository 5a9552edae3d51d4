# MEDS whose labs and vitals carry CLIF category names. Events join an admission by time.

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
  potassium:
    codes: [LAB//potassium//*]
    units: {mEq/L: 1, mmol/L: 1}
  hemoglobin:
    codes: [LAB//hemoglobin//*]
    units: {g/dL: 1, g/L: 0.1, mmol/L: 1.611}
  glucose:
    codes: [LAB//glucose_serum//*]
    units: {mg/dL: 1, mmol/L: 18.016}
  sodium:
    codes: [LAB//sodium//*]
    units: {mEq/L: 1, mmol/L: 1}
  creatinine:
    codes: [LAB//creatinine//*]
    units: {mg/dL: 1, umol/L: 0.011312}
  troponin:
    codes: [LAB//troponin_t//*, LAB//troponin_i//*]
    units: {ng/mL: 1, ug/L: 1, ng/L: 0.001}
  heart_rate:
    codes: [VITAL//heart_rate//*]
    units: {bpm: 1, /min: 1, beats/min: 1}
  sbp:
    codes: [VITAL//sbp//*]
    units: {mmHg: 1, kPa: 7.50062}
  dbp:
    codes: [VITAL//dbp//*]
    units: {mmHg: 1, kPa: 7.50062}
  map:
    codes: [VITAL//map//*]
    units: {mmHg: 1, kPa: 7.50062}
  icu_admission:
    codes: [ICU_ADMISSION//*]
  icu_discharge:
    codes: [ICU_DISCHARGE//*]

  # No outcome needs these. They give a transfer the other names of each unit.
  bicarbonate: {codes: [LAB//bicarbonate//*], units: {mEq/L: 1, mmol/L: 1}}
  chloride: {codes: [LAB//chloride//*], units: {mEq/L: 1, mmol/L: 1}}
  liver_enzymes: {codes: [LAB//alt//*, LAB//ast//*, LAB//alkaline_phosphatase//*], units: {U/L: 1, IU/L: 1}}
  blood_counts: {codes: [LAB//platelet_count//*, LAB//wbc//*], units: {10^3/uL: 1, 10*3/uL: 1, K/uL: 1, 10^9/L: 1}}
  ph: {codes: [LAB//ph_arterial//*], units: {units: 1, UNK: 1}}
