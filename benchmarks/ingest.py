"""Raw MIMIC-IV tables to MEDS, against meds-extract with the official spec."""

from functools import partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks import peers, stages
from benchmarks.inputs import Inputs
from benchmarks.measure import TRIES, Measured, require_agreement, seconds, seconds_and_peak
from repbench.io.files import remove
from repbench.io.tables import connect, sql_literal
from repbench.sources.mimic.tables import TABLES

NOT_OURS = ("ed_registration", "ed_out", "lab_specimen_collected")
OUR_COLUMNS = ("code", "time", "hadm_id", "numeric_value")
# Their prefix for each of ours that differs. The first that fits counts.
PREFIXES = {
    "LAB//": "LAB//RESULT//",
    "VITAL//": "LAB//",
    "FLUID_OUTPUT//": "SUBJECT_FLUID_OUTPUT//",
    "PROCEDURE//": "PROCEDURE//START//",
    "PROCEDURE_END//": "PROCEDURE//END//",
}
# We date a death without a time at the end of its day, and keep the death flag and unknown attributes as events.
# We also read the diagnoses, which the peer is spared.
DIFFERENT_BY_DESIGN = (
    "MEDS_DEATH|HOSPITAL_EXPIRE_FLAG//[01]|(RACE|LANGUAGE|INSURANCE|MARITAL_STATUS)//UNK|DIAGNOSIS//.*"
)
TRIMMED = (
    "list_transform(split(code, '//'), lambda part: coalesce(nullif(trim(part), ''), 'UNK')).array_to_string('//')"
)


def same_work(spec: dict[str, Any]) -> dict[str, Any]:
    """The spec less all that we don't do: other tables, events and columns, and the code maps."""
    tables = {
        table: {
            name: event if name == "_table" else {key: event[key] for key in OUR_COLUMNS if key in event}
            for name, event in spec[table].items()
            if name not in NOT_OURS
        }
        for table in TABLES
    }
    medication = tables["hosp/emar"]["medication"]
    medication["code"] = medication["code"].replace("//{$ndc_clean}", "")
    del tables["hosp/emar"]["_table"], tables["icu/inputevents"]["input_end"]["numeric_value"]
    result = tables["hosp/labevents"]["lab_result"]
    result["time"] = result["time"].replace("storetime", "charttime")
    return {"etl": {**spec["etl"], "raw_dataset_version": "tiled"}, **tables}


def events_apart(ours: Path, theirs: Path) -> int:
    """How many distinct events only one side has. meds-extract drops repeats, and times an event by its onset."""
    renamed = " ".join(
        f"WHEN starts_with(code, '{own}') THEN '{other}' || code[{len(own) + 1}:]" for own, other in PREFIXES.items()
    )
    sides = [(ours, "coalesce(onset_time, time)", f"CASE {renamed} ELSE code END"), (theirs, "time", TRIMMED)]
    rows = " UNION ALL ".join(
        f"SELECT {side} AS side, hash(subject_id, {time}, {code}, numeric_value) AS event "
        f"FROM read_parquet({sql_literal(folder / 'data/**/*.parquet')}) "
        f"WHERE NOT regexp_full_match(code, '{DIFFERENT_BY_DESIGN}')"
        for side, (folder, time, code) in enumerate(sides)
    )
    with connect() as db:
        return len(db.sql(f"SELECT event FROM ({rows}) GROUP BY event HAVING min(side) = max(side)"))


def run(inputs: Inputs) -> list[Measured]:
    peer, raw, ours, theirs = (
        peers.installed("meds-extract"),
        inputs.tiled(),
        inputs.scratch / "ours",
        inputs.scratch / "theirs",
    )
    official = next(peer.glob("lib/*/site-packages/MIMIC_IV_MEDS/event_configs.yaml"))
    spec = inputs.scratch / "spec.yaml"
    spec.write_text(yaml.safe_dump(same_work(yaml.safe_load(official.read_bytes())), sort_keys=False))
    options = [f"spec={spec}", f"output_dir={theirs}", f"input_dir={raw}", "do_download=false"]
    own, baselines = [], []
    for _ in range(TRIES):
        remove(ours)
        remove(theirs)
        own.append(seconds_and_peak(partial(stages.ingest, inputs.tiled_plan(), ours)))
        baselines.append(seconds(lambda: peers.call([peer / "bin" / "meds-extract-run", *options], inputs.scratch)))
    # The timed runs read a bound such as <0.01 as a value, which the peer does not.
    remove(ours)
    stages.ingest(inputs.tiled_plan(), ours, bounded_results="no_value", text_results="drop")
    require_agreement("Events that only one side has", events_apart(ours, theirs), 0)
    remove(theirs)
    own_seconds, memory = min(own)
    return [Measured("ingest", own_seconds, min(baselines), memory)]
