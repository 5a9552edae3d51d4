import itertools

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control

from repbench.evaluation.multiplicity import with_adjusted_p


def test_benjamini_hochberg_runs_within_experiment_and_metric_and_skips_empty_tests():
    rng = np.random.default_rng(0)
    keys = list(itertools.product(["a", "b"], ["auroc", "ece"], map(str, range(9))))
    table = pl.DataFrame(keys, schema=["experiment", "metric", "outcome"], orient="row").with_columns(arm=pl.lit("it"))
    table = table.with_columns(p=pl.Series(rng.random(len(keys)) ** 4).scatter([3, 20], None)).sample(
        fraction=1, seed=0
    )
    adjusted = with_adjusted_p(table)
    assert adjusted["p_adjusted"].is_null().equals(table["p"].is_null())
    families = adjusted.drop_nulls().partition_by("experiment", "metric")
    assert len(families) == 2 * 2
    for family in families:
        assert family["p_adjusted"].to_list() == pytest.approx(false_discovery_control(family["p"].to_numpy()))


def test_the_published_grouping_gives_the_authors_adjusted_p(real_data):
    published = pl.read_csv(real_data / "published" / "comparisons.csv")
    table = published.select(
        "metric", "outcome", experiment=pl.col("family_name").str.slice(0, 4), arm="handle1", p="p_raw"
    )
    primary = ["same_admission_death", "long_length_of_stay", "icu_admission", "prolonged_icu_stay", "imv_event"]
    adjusted = with_adjusted_p(table, [*primary, "length_of_stay"])
    assert adjusted["p_adjusted"].to_list() == pytest.approx(published["p_adj"].to_list())
