"""The labels that a few-shot probe gets."""

import numpy as np
import polars as pl

from repbench.studies.probing import few_labels


def test_few_shots_take_so_many_of_each_class_and_no_tuning_label():
    ids, splits = np.arange(200), np.repeat(["train", "tuning", "held_out"], [100, 40, 60])
    samples = pl.DataFrame({"sample_id": ids, "split": splits})
    values = {"death": np.float64(ids % 20 == 0), "stay": np.float64(ids)}
    labels = pl.concat(
        pl.DataFrame({"sample_id": ids, "outcome": name, "value": column}) for name, column in values.items()
    )
    two, eight, other = (
        few_labels(labels, samples, {"death": "binary", "stay": "regression"}, shots, [draw]).join(
            samples, on="sample_id"
        )
        for shots, draw in ((2, 0), (8, 0), (8, 1))
    )
    assert set(two.rows()) < set(eight.rows()) != set(other.rows())
    assert dict(eight.group_by("split").len().rows()) == {"train": 5 + 8 + 16, "held_out": 120}
    assert eight.filter(split="train", outcome="death")["value"].sum() == 5
