"""The three sets of features that the study compares: events, notes, and the two together."""

import numpy as np
import polars as pl

EVENTS, NOTES, BOTH = FEATURES = ("events", "notes", "both")


def feature_sets(events: pl.DataFrame, notes: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The states of each set, for the samples whose admission has notes."""
    joined = events.join(notes, on="admission_id", suffix="_of_notes").sort("sample_id")
    states = {EVENTS: joined["state"].to_numpy(), NOTES: joined["state_of_notes"].to_numpy()}
    states[BOTH] = np.hstack(list(states.values()))
    return {name: pl.DataFrame({"sample_id": joined["sample_id"], "state": states[name]}) for name in FEATURES}
