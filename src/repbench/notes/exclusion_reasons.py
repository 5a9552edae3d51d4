"""Why a patient, a note or a label is left out of the notes' corpus or of a task. Tables print these values."""

from enum import StrEnum

ADULT_AGE = 18


class PatientReason(StrEnum):
    SEVERAL_ADMISSIONS = "left out: more than one admission"
    NO_ADMISSION_ID = "left out: no admission id, or one shared with another patient"
    NO_STAY_TIMES = "left out: no time of admission or discharge"
    NO_AGE = "left out: no age"
    MINOR = f"left out: under {ADULT_AGE}"
    NOT_IN_PILOT = "left out: not in the pilot"
    NO_USABLE_NOTE = "left out: no usable note"
    NO_DIAGNOSIS = "left out: no diagnosis"
    ICD_10 = "left out: coded in ICD-10"
    NO_LABEL = "left out: no label"
    STAY_ENDED = "left out: the stay ended before the prediction time"
    ALREADY_DEAD = "left out: dead by the prediction time"
    ALREADY_DISCHARGED = "left out: discharged by the prediction time"
    UNTIMED_DEATH = "left out: dead, with no time of death or discharge"
    COPY = "left out: the same notes as a patient of an earlier split"
    NO_NOTE_LEFT = "left out: no note is left"


class NoteReason(StrEnum):
    NO_PATIENT = "left out: no patient id"
    ERROR = "left out: flagged as an error"
    NOT_IN_PILOT = "left out: patient not in the pilot"
    NOT_IN_COHORT = "left out: patient not in the cohort"
    OTHER_ADMISSION = "left out: of another admission"
    OUTSIDE_STAY = "left out: no admission id, and not within the stay"
    BLANK = "left out: blank, or without a word"
    NOT_IN_TASK = "left out: patient not in the task"
    SUMMARY = "left out: a discharge summary"
    NOT_SUMMARY = "left out: not a discharge summary"
    NO_TIME = "left out: no time"
    AFTER_STAY = "left out: after death or discharge"
    STORED_AFTER_DEATH = "left out: stored after the death"
    AFTER_LAST_DAY = "left out: after the day of discharge"
    STORED_TOO_LATE = "left out: stored after the prediction time"
    COPIED_PATIENT = "left out: of a copied patient"
    COPIED_TEXT = "left out: a long text that an earlier split has"
    # These notes stay, and are counted a second time.
    PLACEHOLDER_TIME = "among all: a placeholder time, taken as none"
    KEPT_BY_TIME = "among those kept: joined to the stay by time"
    KEPT_WITHOUT_TIME = "among those kept: no time"
    KEPT_WITHOUT_STORETIME = "among those kept: no storetime, so judged by when they were charted"


class LabelReason(StrEnum):
    EMPTY_CELL = "left out: an empty cell"
    OTHER_OUTCOME = "left out: another outcome"
    REPEATED = "left out: a repeated row"
    NO_USABLE_NOTE = "left out: no such patient has a usable note"
