"""Simulate hospital admissions. A hidden severity drives the measurements, the treatment and the outcomes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.sources.synthetic import catalog as catalog
from repbench.sources.writer import MedsWriter

Array = NDArray[Any]

PATIENTS_PER_BATCH = 5000
FIRST_SUBJECT_ID = 10_000_000
MOST_ADMISSIONS = 9
HOURS_PER_YEAR = 365.25 * 24
EPOCH = np.datetime64("2150-01-01T00:00", "us")


def add_synthetic(writer: MedsWriter, patients: int, seed: int) -> None:
    for simulation in simulations(patients, seed, patients):
        writer.add("simulator", simulation.run())


def simulations(patients: int, seed: int, wanted: int) -> Iterator["Simulation"]:
    """The batches that hold the first `wanted` of these patients."""
    for first in range(0, min(patients, wanted), PATIENTS_PER_BATCH):
        subject_ids = FIRST_SUBJECT_ID + np.arange(first, min(first + PATIENTS_PER_BATCH, patients))
        yield Simulation(subject_ids, np.random.default_rng([seed, first]))


def _timestamps(hours: Array) -> Array:
    """Whole minutes, as charted."""
    return EPOCH + np.round(hours * 60).astype("timedelta64[m]")


def _rank_within(counts: Array) -> Array:
    """
    >>> _rank_within(np.array([2, 0, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


class Simulation:
    """One batch of patients. Arrays hold one entry per admission, and times are hours since that admission began."""

    def __init__(self, subject_ids: Array, rng: np.random.Generator) -> None:
        self.rng = rng
        self.frames: list[pl.DataFrame] = []
        visits = np.minimum(rng.geometric(0.7, len(subject_ids)), MOST_ADMISSIONS)
        patient, visit = np.repeat(np.arange(len(visits)), visits), _rank_within(visits)
        age = rng.uniform(20, 88, len(visits))[patient]
        frailty = rng.normal(size=len(visits))[patient]
        severity = 0.3 * (age - 54) / 20 + 0.3 * frailty + 0.9 * rng.normal(size=len(patient))
        dies = self._happens(-4.2 + 2.8 * severity)
        deaths_before = np.cumsum(dies) - dies
        alive = deaths_before == deaths_before[np.arange(len(patient)) - visit]

        self.patient, self.visit = patient[alive], visit[alive]
        self.age, self.severity, self.dies = age[alive], severity[alive], dies[alive]
        self.subject_id = subject_ids[self.patient]
        self.admission_id = self.subject_id * 10 + self.visit
        self.count = len(self.patient)
        self.everyone = np.arange(self.count)
        self.traits = {trait: rng.normal(size=self.count) for trait in catalog.TRAITS}
        self.admitted = np.round((self.visit + rng.uniform(0, 0.5, self.count)) * HOURS_PER_YEAR * 60) / 60

        self.in_icu = self._happens(-1.0 + 1.2 * self.severity)
        at_once = rng.random(self.count) < 0.6
        self.icu_start = np.where(at_once, rng.uniform(0, 12, self.count), 20 + rng.exponential(25, self.count))
        self.icu_hours = np.minimum(rng.lognormal(3.5 + 0.3 * self.severity, 0.85), 2500)
        ward_hours = np.minimum(rng.lognormal(4.05 + 0.35 * self.severity, 0.65), 1000)
        self.hours = np.where(self.in_icu, self.icu_start + self.icu_hours + ward_hours / 2, ward_hours)

    def run(self) -> pl.DataFrame:
        self._people()
        self._stays()
        self._medications()
        self._therapies()
        on_arrival = (self.everyone, self.rng.uniform(-2, 2, self.count))
        for who, hours in (on_arrival, self._rounds(self.everyone, np.full(self.count, 12), self.hours, every=24)):
            self._measure(catalog.LABS, who, hours, delay=self.rng.uniform(0.5, 2, len(who)))
        icu = np.flatnonzero(self.in_icu)
        who, hours = self._rounds(icu, self.icu_start[icu], (self.icu_start + self.icu_hours)[icu], every=6)
        self._measure((*catalog.VITALS, *catalog.URINE), who, hours, delay=self.rng.uniform(0, 0.3, len(who)))
        return pl.concat(self.frames, how="diagonal")

    def _happens(self, log_odds: Array) -> Array:
        return self.rng.logistic(size=len(log_odds)) < log_odds

    def _graded(self, options: Sequence[str], severity: Array, noise: float) -> Array:
        """Pick later options for sicker patients."""
        position = (severity + noise * self.rng.normal(size=len(severity))) / 4 + 0.5
        return np.array(options)[np.clip((position * len(options)).astype(int), 0, len(options) - 1)]

    def _rounds(self, who: Array, start: Array, end: Array, every: float) -> tuple[Array, Array]:
        counts = np.maximum(np.ceil((end - start) / every), 0).astype(int)
        hours = np.repeat(start, counts) + every * (_rank_within(counts) + self.rng.uniform(0, 0.3, counts.sum()))
        return np.repeat(who, counts), np.minimum(hours, np.repeat(end, counts))

    def _emit(self, who: Array, code: str | Array, hours: Array | float, **columns: Any) -> None:
        frame = pl.DataFrame({"subject_id": self.subject_id[who], "time": _timestamps(self.admitted[who] + hours)})
        if "onset_hours" in columns:
            columns["onset_time"] = _timestamps(self.admitted[who] + columns.pop("onset_hours"))
        columns = {"code": code, "hadm_id": self.admission_id[who], **columns}
        self.frames.append(frame.with_columns(pl.lit(value).alias(name) for name, value in columns.items()))

    def _people(self) -> None:
        first, dead = np.flatnonzero(self.visit == 0), np.flatnonzero(self.dies)
        sex = self.rng.choice(["GENDER//F", "GENDER//M"], len(first))
        self.frames.append(pl.DataFrame({"subject_id": self.subject_id[first], "code": sex}))
        no_admission = pl.Series([None], dtype=pl.Int64).new_from_index
        self._emit(first, "MEDS_BIRTH", -self.age[first] * HOURS_PER_YEAR, hadm_id=no_admission(0, len(first)))
        self._emit(dead, "MEDS_DEATH", self.hours[dead], hadm_id=no_admission(0, len(dead)))
        for prefix, shares in catalog.ATTRIBUTES.items():
            codes = self.rng.choice([f"{prefix}//{name}" for name in shares], len(first), p=list(shares.values()))
            self._emit(self.everyone, codes[self.patient], 0)

    def _stays(self) -> None:
        everyone, icu = self.everyone, np.flatnonzero(self.in_icu)
        self._emit(everyone, "HOSPITAL_ADMISSION//" + self._graded(catalog.ADMISSION_TYPES, self.severity, 2), 0)
        destination = np.where(self.dies, "DIED", self._graded(catalog.DISCHARGE_LOCATIONS, self.severity, 0.7))
        self._emit(everyone, "HOSPITAL_DISCHARGE//" + destination, self.hours)
        self._emit(everyone, "TRANSFER_TO//admit//Medicine", 0)
        self._emit(everyone, "TRANSFER_TO//discharge//UNK", self.hours)
        unit = self.rng.choice(["Medical Intensive Care Unit (MICU)", "Surgical Intensive Care Unit (SICU)"], len(icu))
        self._emit(icu, "TRANSFER_TO//transfer//" + unit, self.icu_start[icu])
        self._emit(icu, "ICU_ADMISSION//" + unit, self.icu_start[icu])
        self._emit(icu, "ICU_DISCHARGE//" + unit, (self.icu_start + self.icu_hours)[icu])

    def _medications(self) -> None:
        who, hours = self._rounds(self.everyone, np.full(self.count, 2), self.hours, every=9)
        drug = self._graded(catalog.MEDICATIONS, self.severity[who], 0.6)
        given = np.where(self.rng.random(len(who)) < 0.95, "//Administered", "//Not Given")
        self._emit(who, "MEDICATION//" + drug + given, hours + 0.1, onset_hours=hours)

    def _therapies(self) -> None:
        weight = np.round(self.rng.lognormal(4.35, 0.2, self.count))
        for therapy in catalog.THERAPIES:
            log_odds = therapy.base + therapy.slope * self.severity + therapy.kidney * self.traits["kidney"]
            who = np.flatnonzero(self.in_icu & self._happens(log_odds))
            start, end = self.icu_start[who] + self.icu_hours[who] * np.sort(self.rng.random((2, len(who))), axis=0)
            if therapy.typical_rate is None:
                # As in MIMIC-IV, a procedure is stored when it ends.
                self._emit(who, therapy.start, end, onset_hours=start)
            else:
                rate = np.round(therapy.typical_rate * self.rng.lognormal(0.4 * self.severity[who], 0.4), 2)
                self._emit(who, therapy.start, start, onset_hours=start, numeric_value=rate)
                self._emit(who, "SUBJECT_WEIGHT_AT_INFUSION//KG", start, onset_hours=start, numeric_value=weight[who])
            self._emit(who, therapy.end, end, onset_hours=end)

    def _measure(self, panel: Sequence[catalog.Measure], rounds: Array, hours: Array, delay: Array) -> None:
        """A panel shares one time. Rarer tests are ordered for sicker patients, and values drift as a stay goes on."""
        for measure in panel:
            ordered = self.rng.random(len(rounds)) < measure.chance ** np.exp(-0.3 * self.severity[rounds])
            who, drawn = rounds[ordered], hours[ordered]
            own_trait = np.sqrt(1 - measure.severity**2) * self.traits[measure.trait][who]
            drift = 1 + 0.3 * np.clip(drawn / 48, 0, 1)
            state = 0.9 * drift * (measure.severity * self.severity[who] + own_trait)
            change = measure.spread * (state + 0.35 * self.rng.standard_t(5, len(who)).clip(-8, 8))
            value = measure.typical * np.exp(change) if measure.skewed else measure.typical + change
            value = np.round(np.maximum(value, 0), measure.decimals)
            value[self.rng.random(len(who)) < 0.005] = np.nan
            columns: dict[str, Any] = {"numeric_value": pl.Series(value, nan_to_null=True)}
            if measure.reference_range:
                # Laboratories revise their ranges, so one code has several.
                revised = np.where(self.rng.random(len(who)) < 0.1, 1.05, 1.0)
                columns["ref_range_lower"] = np.full(len(who), float(measure.reference_range[0]))
                columns["ref_range_upper"] = np.round(measure.reference_range[1] * revised, 3)
            self._emit(who, measure.code, drawn + delay[ordered], onset_hours=drawn, **columns)
