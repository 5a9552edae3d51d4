"""What the simulator measures and gives. The codes are MIMIC-IV's; the numbers are invented."""

from typing import NamedTuple


class Measure(NamedTuple):
    """A value is `typical`, moved by `spread` for each standard deviation of the patient's hidden state."""

    code: str
    trait: str
    severity: float  # How the value follows overall severity, from -1 to 1.
    typical: float
    spread: float
    decimals: int
    reference_range: tuple[float, float] | None = None
    skewed: bool = False  # The spread is that of the logarithm.
    chance: float = 1.0  # Of being in a given panel, for a patient of average severity.


LABS = (
    Measure("LAB//50912//mg/dL", "kidney", 0.7, 1.1, 0.55, 1, (0.5, 1.2), skewed=True, chance=0.9),
    Measure("LAB//51006//mg/dL", "kidney", 0.8, 20, 0.6, 0, (6, 20), skewed=True, chance=0.5),
    Measure("LAB//50971//mEq/L", "potassium", 0.3, 3.9, 0.22, 1, (3.3, 5.1), skewed=True, chance=0.9),
    Measure("LAB//50822//mEq/L", "potassium", 0.3, 3.9, 0.22, 1, (3.3, 5.1), skewed=True, chance=0.05),
    Measure("LAB//50983//mEq/L", "sodium", 0.0, 140, 9, 0, (133, 145), chance=0.8),
    Measure("LAB//50824//mEq/L", "sodium", 0.0, 140, 9, 0, (133, 145), chance=0.05),
    Measure("LAB//50931//mg/dL", "glucose", 0.2, 120, 0.35, 0, (70, 100), skewed=True, chance=0.8),
    Measure("LAB//50809//mg/dL", "glucose", 0.2, 125, 0.35, 0, (70, 105), skewed=True, chance=0.05),
    Measure("LAB//51222//g/dL", "blood", -0.6, 11, 0.19, 1, (13.7, 17.5), skewed=True, chance=0.8),
    Measure("LAB//50811//g/dL", "blood", -0.6, 11, 0.19, 1, (14, 18), skewed=True, chance=0.05),
    Measure("LAB//50813//mmol/L", "shock", 0.9, 1.5, 0.55, 1, (0.5, 2), skewed=True, chance=0.4),
    Measure("LAB//50882//mEq/L", "shock", -0.85, 25, 4, 0, (22, 32), chance=0.6),
    Measure("LAB//51237//UNK", "blood", 0.7, 1.2, 0.2, 1, (0.9, 1.1), skewed=True, chance=0.2),
    Measure("LAB//51003//ng/mL", "heart", 0.5, 0.04, 1.3, 2, (0, 0.01), skewed=True, chance=0.1),
    Measure("LAB//50963//pg/mL", "heart", 0.5, 1500, 1.2, 0, (0, 177), skewed=True, chance=0.07),
    Measure("LAB//50964//mOsm/kg", "sodium", 0.2, 290, 15, 0, (275, 310), chance=0.02),
    Measure("LAB//50868//mEq/L", "shock", 0.7, 14, 0.25, 0, skewed=True, chance=0.15),
)

VITALS = (
    Measure("VITAL//220045//bpm", "heart", 0.6, 82, 0.19, 0, skewed=True),
    Measure("VITAL//220179//mmHg", "pressure", -0.3, 134, 0.19, 0, skewed=True, chance=0.8),
    Measure("VITAL//220050//mmHg", "pressure", -0.3, 132, 0.19, 0, skewed=True, chance=0.06),
    Measure("VITAL//220180//mmHg", "pressure", -0.3, 70, 0.18, 0, skewed=True, chance=0.6),
    Measure("VITAL//220181//mmHg", "pressure", -0.4, 90, 0.15, 0, skewed=True, chance=0.5),
    Measure("VITAL//220210//insp/min", "shock", 0.8, 17, 0.2, 0, skewed=True, chance=0.4),
    Measure("VITAL//223901//UNK", "shock", -0.8, 6, 0.2, 0, chance=0.1),
)

URINE = (Measure("FLUID_OUTPUT//226559//ml", "kidney", -0.6, 200, 0.6, -1, skewed=True, chance=0.3),)

# Measured only in the clinic. It foretells how slowly the patient will recover, which nothing in an admission does.
ALBUMIN = "LAB//50862//g/dL"
# From the healthiest kidneys to the worst.
DIAGNOSES = ("I10", "E119", "N183", "N179")

# Ordered from those given to the mildest patients to those given to the sickest.
MEDICATIONS = (
    "Acetaminophen",
    "Docusate Sodium",
    "Ondansetron",
    "Heparin",
    "Insulin",
    "Furosemide",
    "Vancomycin",
    "Piperacillin-Tazobactam",
    "Hydrocortisone",
    "Morphine Sulfate",
)
ADMISSION_TYPES = ("ELECTIVE//PHYSICIAN REFERRAL", "URGENT//TRANSFER FROM HOSPITAL", "EW EMER.//EMERGENCY ROOM")
DISCHARGE_LOCATIONS = ("HOME", "HOME HEALTH CARE", "REHAB", "SKILLED NURSING FACILITY")

ATTRIBUTES = {
    "RACE": {"WHITE": 0.65, "BLACK/AFRICAN AMERICAN": 0.17, "ASIAN": 0.06, "HISPANIC OR LATINO": 0.07, "OTHER": 0.05},
    "LANGUAGE": {"English": 0.88, "Spanish": 0.07, "UNK": 0.05},
    "INSURANCE": {"Medicare": 0.45, "Private": 0.35, "Medicaid": 0.2},
    "MARITAL_STATUS": {"MARRIED": 0.45, "SINGLE": 0.35, "WIDOWED": 0.15, "UNK": 0.05},
}


class Therapy(NamedTuple):
    """Started in the ICU, with log-odds of `base` + `slope` * severity + `kidney` * the kidney trait."""

    start: str
    end: str
    base: float
    slope: float
    kidney: float = 0.0
    typical_rate: float | None = None


THERAPIES = (
    Therapy("PROCEDURE//225792", "PROCEDURE_END//225792", -1.2, 1.3),
    Therapy("PROCEDURE//225802", "PROCEDURE_END//225802", -3.0, 1.0, kidney=1.0),
    Therapy("PROCEDURE//225441", "PROCEDURE_END//225441", -2.6, 0.5, kidney=1.2),
    Therapy("INFUSION_START//221906", "INFUSION_END//221906", -1.4, 1.4, typical_rate=0.1),
    Therapy("INFUSION_START//221749", "INFUSION_END//221749", -3.0, 1.0, typical_rate=1.0),
    Therapy("INFUSION_START//225158", "INFUSION_END//225158", 0.0, 0.3, typical_rate=75),
)

TRAITS = sorted({measure.trait for measure in (*LABS, *VITALS, *URINE)})
