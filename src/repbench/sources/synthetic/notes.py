"""Write notes on the last admission of simulated patients, as the tables of MIMIC-III.

The first 512 wordpieces say nothing. After them, one note reports a recovery and another a decline, and only their
order tells who dies. Phenotypes are mentioned after the first 512 wordpieces too. All but the discharge summary are
stored within the first day, at times that say nothing of how much longer the stay lasts.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from repbench.config.notes import MORTALITY_HOURS
from repbench.io.files import atomic_write
from repbench.io.frames import write_frame
from repbench.sources.source import SYNTHETIC
from repbench.sources.synthetic.simulation import Simulation, simulations, timestamps

OBSERVATIONS = (
    "The lungs are clear on both sides, and the heart sounds are regular at {n} beats a minute,",
    "The abdomen is soft and not tender, and the patient has eaten about {n} percent of each meal,",
    "The skin is warm and dry, and the line that was placed in the left arm on [**Date {n}**] is clean,",
    "The patient slept for much of the night, and walked {n} steps along the hall with some help,",
    "The family came to visit for {n} minutes, and spoke at the bedside with Dr [**Name**] of the team,",
    "The list of medicines was checked against that of the pharmacy, and {n} doses were given on time,",
)
PLANS = (
    " so we will go on with the present plan and look again in the morning.",
    " and the nurse on the next shift has been told of this by the day team.",
    " which is much the same as it was when the patient was last seen here.",
    " and the blood tests will be drawn again before the next round of visits.",
)
ROUTINE = [observation + plan for observation, plan in product(OBSERVATIONS, PLANS)]
RECOVERY = "The patient is much better today, awake and comfortable."
DECLINE = "Sudden collapse with shock, severe distress and failing organs."
OTHER_DIAGNOSIS = "V700"
OPENING_NOTES, SENTENCES_PER_OPENING_NOTE = 2, 9
ORDER_MISLEADS, MENTIONED, WRONGLY_MENTIONED, UNUSABLE = 0.03, 0.9, 0.02, 0.05


def write_synthetic_notes(folder: Path, patients: int, most: int, seed: int, phenotypes: Mapping[str, str]) -> None:
    """Write notes for the first `most` of the simulator's `patients`. `phenotypes` gives each ICD-9 code's title."""
    stays = pl.concat(_last_stays(simulation) for simulation in simulations(patients, seed, most)).head(most)
    notes, diagnoses = [], []
    for stay in stays.iter_rows(named=True):
        rng = np.random.default_rng([seed, stay["subject_id"]])
        ids = {name: stay[name] for name in ("subject_id", "hadm_id")}
        chances = np.linspace(0.4, 0.1, len(phenotypes))
        codes = [code for code, chance in zip(phenotypes, chances, strict=True) if rng.random() < chance]
        diagnoses += [{**ids, "icd9_code": code} for code in (*codes, OTHER_DIAGNOSIS)]
        mentions = [
            f"History of {title.lower()}."
            for code, title in phenotypes.items()
            if rng.random() < (MENTIONED if code in codes else WRONGLY_MENTIONED)
        ]
        notes += [ids | note for note in _stay_notes(stay, mentions, rng)]
    tables = {
        "noteevents": pl.DataFrame(notes, infer_schema_length=None),
        "admissions": stays.drop("dob"),
        "patients": stays.select("subject_id", "dob"),
        "diagnoses_icd": pl.DataFrame(diagnoses),
    }
    with atomic_write(folder) as partial:
        for name, table in tables.items():
            write_frame(table, partial / f"{name}.parquet", "synthetic_notes", SYNTHETIC)


def _last_stays(simulation: Simulation) -> pl.DataFrame:
    def after_admission(hours: Any) -> Any:
        return timestamps(simulation.admitted + hours)

    stays = pl.DataFrame(
        {
            "subject_id": simulation.subject_id,
            "hadm_id": simulation.admission_id,
            "admittime": after_admission(0),
            "dischtime": after_admission(simulation.hours),
            "hospital_expire_flag": simulation.dies,
            "dob": after_admission(-simulation.age * 365.25 * 24 - simulation.admitted),
        }
    )
    last = stays.unique("subject_id", keep="last", maintain_order=True)
    return last.with_columns(deathtime=pl.when("hospital_expire_flag").then("dischtime"))


def _stay_notes(stay: Mapping[str, Any], mentions: list[str], rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    def routine(count: int) -> list[str]:
        return [ROUTINE[index].format(n=rng.integers(10, 99)) for index in rng.integers(len(ROUTINE), size=count)]

    def note(time: datetime, sentences: list[str], category: str = "Nursing", error: bool = False) -> dict[str, Any]:
        times = {"chartdate": time.date(), "charttime": time, "storetime": time + timedelta(minutes=20)}
        return {**times, "category": category, "iserror": error, "text": "\n".join(sentences)}

    admitted, dies = stay["admittime"], stay["hospital_expire_flag"]
    span = min(stay["dischtime"] - admitted, timedelta(hours=MORTALITY_HOURS))
    for number in range(OPENING_NOTES):
        yield note(admitted + timedelta(minutes=number), routine(SENTENCES_PER_OPENING_NOTE), "Physician")
    first, last = (RECOVERY, DECLINE) if dies != (rng.random() < ORDER_MISLEADS) else (DECLINE, RECOVERY)
    later = [[first], *([] for _ in range(rng.integers(1, 3))), [last]]
    for sentence in mentions:
        later[rng.integers(1, len(later) - 1)].append(sentence)
    for share, sentences in zip(np.linspace(0.3, 0.95, len(later)).tolist(), later, strict=True):
        # These recur between patients, so they must stay too short to be taken for copies.
        yield note(admitted + share * span, sentences if len(sentences) > 1 else [*sentences, *routine(1)])
    # These two would give the outcome away, if they were read for mortality.
    outcome = "The patient died in hospital." if dies else "The patient went home."
    yield note(stay["dischtime"], [outcome, *mentions], "Discharge summary") | {"charttime": None, "storetime": None}
    if rng.random() < UNUSABLE:
        yield note(admitted + span / 2, [outcome], error=True)
    if rng.random() < UNUSABLE:
        yield note(admitted + span / 2, [" "])
