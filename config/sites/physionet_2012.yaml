# The 2012 PhysioNet challenge, in the codes that repbench gives its parameters. Times count from ICU admission.

extends: clif

# For a copy of results/meds. The challenge's own files need no recognising.
recognise:
  codes: [VITAL//sbp_*invasive//mmHg]
  distinctive_codes: [HOSPITAL_DISCHARGE//ALIVE*, VITAL//sbp_*invasive//mmHg, VITAL//fio2//fraction]

columns:
  admission_id: hadm_id

coding:
  discharge: [HOSPITAL_DISCHARGE//*//UNDATED, HOSPITAL_DISCHARGE//*]
  undated_discharge: [HOSPITAL_DISCHARGE//*//UNDATED]
  record_hours: 48
  duplicates: keep  # Two equal volumes of urine in one minute are two volumes.
  families:
    procedure: [PROCEDURE//*]

code_maps:
  mapped: physionet_2012

concepts:
  sbp: {codes: [VITAL//sbp_invasive//*, VITAL//sbp_noninvasive//*]}
  dbp: {codes: [VITAL//dbp_invasive//*, VITAL//dbp_noninvasive//*]}
  # There is one unit, so a stay whose mean pressures are all under 20 is no sign of another.
  map: {codes: [VITAL//map_invasive//*, VITAL//map_noninvasive//*], check_units: false}
  ventilation: {codes: [PROCEDURE//mechanical_ventilation]}
  # Every stay begins in an ICU, and no record says when the patient left it. Hematocrit is measured, not hemoglobin.
  icu_admission: null
  icu_discharge: null
  hemoglobin: null
  chloride: null
