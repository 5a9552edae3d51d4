# How `repbench inspect` guesses concepts. `named` must match a part of a code, the whole code or its description,
# in lower case and with punctuation as spaces. The first unit is the one that the outcomes' thresholds are in.

potassium: {named: "((serum|plasma|blood) )?(potassium|k)( (serum|plasma|blood|whole blood))?", units: {mEq/L: 1, mmol/L: 1}}
sodium: {named: "((serum|plasma|blood) )?(sodium|na)( (serum|plasma|blood|whole blood))?", units: {mEq/L: 1, mmol/L: 1}}
hemoglobin: {named: "ha?emoglobin( blood)?|hgb|hb", units: {g/dL: 1, g/L: 0.1, mmol/L: 1.611}}
glucose: {named: "((serum|plasma|blood) )?(glucose|gluc?)( (serum|plasma|blood))?", units: {mg/dL: 1, mmol/L: 18.016}}
creatinine: {named: "((serum|plasma) )?(creatinine|creat?)( (serum|plasma|blood))?", units: {mg/dL: 1, umol/L: 0.011312}}
troponin: {named: "(hs )?(troponin|trop)( [ti])?", units: {ng/mL: 1, ug/L: 1, ng/L: 0.001}}
bnp: {named: "(nt ?pro ?)?bnp", units: {pg/mL: 1, ng/L: 1}}
heart_rate: {named: "heart ?rate|pulse|hr", units: {bpm: 1, /min: 1, beats/min: 1}}
sbp: {named: "sbp|((noninvasive|systemic) )?systolic( (bp|blood pressure))?|(bp|blood pressure) systolic", units: {mmHg: 1, kPa: 7.50062}}
dbp: {named: "dbp|((noninvasive|systemic) )?diastolic( (bp|blood pressure))?|(bp|blood pressure) diastolic", units: {mmHg: 1, kPa: 7.50062}}
map: {named: "map|(noninvasive|systemic) mean|mean (arterial|blood) pressure", units: {mmHg: 1, kPa: 7.50062}}
icu_admission: {named: "(icu|itu) (admission|admit|in|start|arrival)"}
icu_discharge: {named: "(icu|itu) (discharge|out|end)"}
ventilation: {named: "imv|intubation|(invasive( mechanical)?|mechanical) ventilation", zero_is_absent: true}
vasopressor: {named: "vasopressors?|(nor)?(epinephrine|adrenaline)|vasopressin|phenylephrine|dopamine|dobutamine", zero_is_absent: true}
crrt: {named: "crrt|c ?v ?v ?h( ?df?)?|dialysis crrt", zero_is_absent: true}
hemodialysis: {named: "(intermittent )?ha?emodialysis", zero_is_absent: true}
