"""Simulate hospital admissions. A hidden severity drives the measurements, the treatment and the outcomes.

Before each admission comes a visit to a clinic, with a signal that only a patient's whole history shows.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from repbench.sources.kind import SourceKind
from repbench.sources.reading import SourceReading
from repbench.sources.source import SYNTHETIC, Source
from repbench.sources.synthetic import catalog
from repbench.sources.writer import MedsWriter

Array = NDArray[Any]

PATIENTS_PER_BATCH = 5000
PATIENTS_PER_SHARD = 20_000
FIRST_SUBJECT_ID = 10_000_000
MAX_ADMISSIONS = 9
HOURS_PER_YEAR = 365.25 * 24
EPOCH = np.datetime64("2150-01-01T00:00", "us")


class Synthetic(SourceKind):
    """The simulator, which `data=synthetic` asks for."""

    def built_in(self, name: str, patients: int, seed: int) -> Source | None:
        if name != SYNTHETIC:
            return None
        parameters = {"patients": patients, "seed": seed}
        return Source(SYNTHETIC, SYNTHETIC, parameters=parameters, min_shards=math.ceil(patients / PATIENTS_PER_SHARD))

    def relevant_reading(self, reading: SourceReading) -> SourceReading:
        """Its midnights are exact, so the site's timing matters only if it has delays."""
        timing = reading.timing if reading.timing and reading.timing.delays else None
        return SourceReading(time_zone=reading.time_zone, midnight="as_stamped", timing=timing)

    def add_events(self, writer: MedsWriter, source: Source) -> None:
        add_synthetic(writer, source.parameters["patients"], source.parameters["seed"])


def add_synthetic(writer: MedsWriter, patients: int, seed: int) -> None:
    for simulation in simulations(patients, seed, patients):
        writer.add("simulator", simulation.run())


def simulations(patients: int, seed: int, wanted: int) -> Iterator["Simulation"]:
    """The batches that hold the first `wanted` of these patients."""
    for first in range(0, min(patients, wanted), PATIENTS_PER_BATCH):
        subject_ids = FIRST_SUBJECT_ID + np.arange(first, min(first + PATIENTS_PER_BATCH, patients))
        yield Simulation(subject_ids, np.random.default_rng([seed, first]))


def timestamps(hours: Array) -> Array:
    """Hours since `EPOCH` as times, in whole minutes, as they are charted."""
    return EPOCH + np.round(hours * 60).astype("timedelta64[m]")


def _rank_within(counts: Array) -> Array:
    """Number the members of each group from 0.

    >>> _rank_within(np.array([2, 0, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


class Simulation:
    """One batch of patients. Arrays hold one entry per admission, and times are hours since that admission began."""

    def __init__(self, subject_ids: Array, rng: np.random.Generator) -> None:
        self.rng = rng
        self.frames: list[pl.DataFrame] = []
        visits = np.minimum(rng.geometric(0.7, len(subject_ids)), MAX_ADMISSIONS)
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
        usual_log_hours = 4.05 + 0.35 * self.severity
        ward_hours = np.minimum(rng.lognormal(usual_log_hours, 0.65), 1000)
        self.slow_recovery = (np.log(ward_hours) - usual_log_hours) / 0.65
        self.hours = np.where(self.in_icu, self.icu_start + self.icu_hours + ward_hours / 2, ward_hours)

    def run(self) -> pl.DataFrame:
        """Draw the batch's events."""
        self._people()
        self._stays()
        self._medications()
        self._therapies()
        on_arrival = (self.everyone, self.rng.uniform(-2, 2, self.count))
        for stays, hours in (on_arrival, self._rounds(self.everyone, np.full(self.count, 12), self.hours, every=24)):
            self._measure(catalog.LABS, stays, hours, delay=self.rng.uniform(0.5, 2, len(stays)))
        icu = np.flatnonzero(self.in_icu)
        stays, hours = self._rounds(icu, self.icu_start[icu], (self.icu_start + self.icu_hours)[icu], every=6)
        self._measure((*catalog.VITALS, *catalog.URINE), stays, hours, delay=self.rng.uniform(0, 0.3, len(stays)))
        self._outside_admissions()
        return pl.concat(self.frames, how="diagonal")

    def _happens(self, log_odds: Array) -> Array:
        return self.rng.logistic(size=len(log_odds)) < log_odds

    def _pick_by_severity(self, options: Sequence[str], severity: Array, noise: float) -> Array:
        """Pick later options for sicker patients."""
        position = (severity + noise * self.rng.normal(size=len(severity))) / 4 + 0.5
        return np.array(options)[np.clip((position * len(options)).astype(int), 0, len(options) - 1)]

    def _rounds(self, stays: Array, start: Array, end: Array, every: float) -> tuple[Array, Array]:
        """Repeat each of these stays about every so many hours, and return the repeats with their times."""
        counts = np.maximum(np.ceil((end - start) / every), 0).astype(int)
        hours = np.repeat(start, counts) + every * (_rank_within(counts) + self.rng.uniform(0, 0.3, counts.sum()))
        return np.repeat(stays, counts), np.minimum(hours, np.repeat(end, counts))

    def _add_events(
        self, stays: Array, code: str | Array, hours: Array | float, has_admission_id: bool = True, **columns: Any
    ) -> None:
        """Add an event to each of these stays. `onset_hours` among the columns becomes its `onset_time`."""
        frame = pl.DataFrame({"subject_id": self.subject_id[stays], "time": timestamps(self.admitted[stays] + hours)})
        if "onset_hours" in columns:
            columns["onset_time"] = timestamps(self.admitted[stays] + columns.pop("onset_hours"))
        columns["code"] = code
        if has_admission_id:
            columns["hadm_id"] = self.admission_id[stays]
        self.frames.append(frame.with_columns(pl.lit(value).alias(name) for name, value in columns.items()))

    def _people(self) -> None:
        first, dead = np.flatnonzero(self.visit == 0), np.flatnonzero(self.dies)
        sex = self.rng.choice(["GENDER//F", "GENDER//M"], len(first))
        self.frames.append(pl.DataFrame({"subject_id": self.subject_id[first], "code": sex}))
        self._add_events(first, "MEDS_BIRTH", -self.age[first] * HOURS_PER_YEAR, has_admission_id=False)
        self._add_events(dead, "MEDS_DEATH", self.hours[dead], has_admission_id=False)
        for prefix, shares in catalog.ATTRIBUTES.items():
            codes = self.rng.choice([f"{prefix}//{name}" for name in shares], len(first), p=list(shares.values()))
            self._add_events(self.everyone, codes[self.patient], 0)

    def _stays(self) -> None:
        everyone, icu = self.everyone, np.flatnonzero(self.in_icu)
        admission_type = self._pick_by_severity(catalog.ADMISSION_TYPES, self.severity, 2)
        self._add_events(everyone, "HOSPITAL_ADMISSION//" + admission_type, 0)
        if_alive = self._pick_by_severity(catalog.DISCHARGE_LOCATIONS, self.severity, 0.7)
        destination = np.where(self.dies, "DIED", if_alive)
        self._add_events(everyone, "HOSPITAL_DISCHARGE//" + destination, self.hours)
        self._add_events(everyone, "TRANSFER_TO//admit//Medicine", 0)
        self._add_events(everyone, "TRANSFER_TO//discharge//UNK", self.hours)
        unit = self.rng.choice(["Medical Intensive Care Unit (MICU)", "Surgical Intensive Care Unit (SICU)"], len(icu))
        self._add_events(icu, "TRANSFER_TO//transfer//" + unit, self.icu_start[icu])
        self._add_events(icu, "ICU_ADMISSION//" + unit, self.icu_start[icu])
        self._add_events(icu, "ICU_DISCHARGE//" + unit, (self.icu_start + self.icu_hours)[icu])

    def _outside_admissions(self) -> None:
        """A clinic visit some weeks before each admission, and a billing code that is stamped at its start."""
        hours = -24 * self.rng.uniform(7, 60, self.count)
        albumin = np.round(4 - 0.5 * (self.slow_recovery + 0.3 * self.rng.normal(size=self.count)), 1)
        self._add_events(self.everyone, "TRANSFER_TO//visit//Clinic", hours, has_admission_id=False)
        self._add_events(self.everyone, catalog.ALBUMIN, hours + 2, has_admission_id=False, numeric_value=albumin)
        diagnosis = self._pick_by_severity(catalog.DIAGNOSES, self.traits["kidney"], 0.5)
        self._add_events(self.everyone, "DIAGNOSIS//ICD//10//" + diagnosis, 0)

    def _medications(self) -> None:
        stays, hours = self._rounds(self.everyone, np.full(self.count, 2), self.hours, every=9)
        drug = self._pick_by_severity(catalog.MEDICATIONS, self.severity[stays], 0.6)
        given = np.where(self.rng.random(len(stays)) < 0.95, "//Administered", "//Not Given")
        self._add_events(stays, "MEDICATION//" + drug + given, hours + 0.1, onset_hours=hours)

    def _therapies(self) -> None:
        weight = np.round(self.rng.lognormal(4.35, 0.2, self.count))
        for therapy in catalog.THERAPIES:
            log_odds = therapy.base + therapy.slope * self.severity + therapy.kidney * self.traits["kidney"]
            stays = np.flatnonzero(self.in_icu & self._happens(log_odds))
            shares_of_stay = np.sort(self.rng.random((2, len(stays))), axis=0)
            start, end = self.icu_start[stays] + self.icu_hours[stays] * shares_of_stay
            if therapy.typical_rate is None:
                # As in MIMIC-IV, a procedure is stored when it ends.
                self._add_events(stays, therapy.start, end, onset_hours=start)
            else:
                rate = np.round(therapy.typical_rate * self.rng.lognormal(0.4 * self.severity[stays], 0.4), 2)
                self._add_events(stays, therapy.start, start, onset_hours=start, numeric_value=rate)
                self._add_events(
                    stays, "SUBJECT_WEIGHT_AT_INFUSION//KG", start, onset_hours=start, numeric_value=weight[stays]
                )
            self._add_events(stays, therapy.end, end, onset_hours=end)

    def _measure(self, panel: Sequence[catalog.Measure], rounds: Array, hours: Array, delay: Array) -> None:
        """Draw a panel of tests. Rarer tests are ordered for sicker patients, and values drift as a stay goes on."""
        for measure in panel:
            ordered = self.rng.random(len(rounds)) < measure.chance ** np.exp(-0.3 * self.severity[rounds])
            stays, drawn = rounds[ordered], hours[ordered]
            trait = np.sqrt(1 - measure.severity**2) * self.traits[measure.trait][stays]
            drift = 1 + 0.3 * np.clip(drawn / 48, 0, 1)
            state = 0.9 * drift * (measure.severity * self.severity[stays] + trait)
            change = measure.spread * (state + 0.35 * self.rng.standard_t(5, len(stays)).clip(-8, 8))
            value = measure.typical * np.exp(change) if measure.skewed else measure.typical + change
            value = np.round(np.maximum(value, 0), measure.decimals)
            value[self.rng.random(len(stays)) < 0.005] = np.nan
            columns: dict[str, Any] = {"numeric_value": pl.Series(value, nan_to_null=True)}
            if measure.reference_range:
                # Laboratories revise their ranges, so one code has several.
                revised = np.where(self.rng.random(len(stays)) < 0.1, 1.05, 1.0)
                columns["ref_range_lower"] = np.full(len(stays), float(measure.reference_range[0]))
                columns["ref_range_upper"] = np.round(measure.reference_range[1] * revised, 3)
            self._add_events(stays, measure.code, drawn + delay[ordered], onset_hours=drawn, **columns)
