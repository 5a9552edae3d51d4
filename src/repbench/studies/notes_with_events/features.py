"""Events, notes and the two together, on the admissions that have both."""

import numpy as np
import polars as pl

EVENTS, NOTES, BOTH = FEATURES = ("events", "notes", "both")


def states_of_each(events: pl.DataFrame, notes: pl.DataFrame) -> dict[str, pl.DataFrame]:
    joined = events.join(notes, on="admission_id", suffix="_of_notes").sort("admission_id")
    states = {EVENTS: joined["state"].to_numpy(), NOTES: joined["state_of_notes"].to_numpy()}
    states[BOTH] = np.hstack(list(states.values()))
    return {name: pl.DataFrame({"admission_id": joined["admission_id"], "state": own}) for name, own in states.items()}
