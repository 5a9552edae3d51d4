# CLIF 2.x tables, in the codes that repbench gives them. CLIF has no BNP and no intermittent dialysis.

extends: clif

# For a copy of results/meds. The tables themselves need no recognising.
recognise:
  codes: [HOSPITAL_EXPIRE_FLAG//*, TRANSFER_TO//icu]
  distinctive_codes: [HOSPITAL_EXPIRE_FLAG//*, TRANSFER_TO//icu]

columns:
  admission_id: hadm_id
  onset_time: onset_time

coding:
  billing: [DIAGNOSIS//*, BILLING//*]
  duplicates: keep  # Rows that look alike are separate records, such as two lines with one drug.
  attributes:
    language: [LANGUAGE//*]
  families:
    lab: [LAB//*, CULTURE//*, MICROBIOLOGY//*]
    output: null
    movement: [TRANSFER_TO//*, ICU_ADMISSION//*, ICU_DISCHARGE//*]
    assessment: [ASSESSMENT//*, POSITION//*]
    medication: [MEDICATION//*]
    infusion: [INFUSION_*]
    procedure: [RESPIRATORY*, TRACHEOSTOMY, CRRT*, MCS*]
    code_status: [CODE_STATUS//*]

concepts:
  ventilation:
    codes: [RESPIRATORY_DEVICE//imv]
  vasopressor:
    codes:
      - INFUSION_START//norepinephrine//*
      - INFUSION_START//epinephrine//*
      - INFUSION_START//phenylephrine//*
      - INFUSION_START//vasopressin//*
      - INFUSION_START//angiotensin//*
      - INFUSION_START//dopamine//*
      - INFUSION_START//dobutamine//*
  crrt:
    codes: [CRRT_MODE//*]
