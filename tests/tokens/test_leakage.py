"""The future and the held-out split must leave no trace, under any of the benchmark's tokenizations."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import plan, prepare, read_meds, write_meds
from repbench.sources.layout import read_splits

PLAN = plan(experiments=["exp1", "exp2", "exp3", "frontier"])
NAMES = sorted({PLAN.tokenization_of(arm) for arm in PLAN.arms})
IS_MEASUREMENT = pl.col("code").str.contains("^(LAB|VITAL|MEDICATION|INFUSION|FLUID)")


def fitted(data, name):
    return data.fit(PLAN.tokenizations[name], PLAN.items_for(name))


def rewritten(simulated_meds, folder, changed):
    """Where `changed` holds, rows get other values, codes and times, some are lost, and some are repeated."""
    rows = read_meds(simulated_meds).join(read_splits(simulated_meds), on="subject_id")
    is_admission = pl.col("code").str.starts_with("HOSPITAL_ADMISSION")
    rows = rows.with_columns(admitted=pl.col("time").filter(is_admission).min().over("hadm_id"))
    rows = rows.with_columns(changed=changed.fill_null(False), turn=pl.int_range(pl.len()) % 5)
    altered = rows.filter("changed", ~IS_MEASUREMENT | (pl.col("turn") > 0)).with_columns(
        pl.col("numeric_value", "ref_range_lower", "ref_range_upper") * 3 + 1,
        time=pl.col("time") + timedelta(minutes=97),
        code=pl.when(~IS_MEASUREMENT | (pl.col("turn") == 1)).then(pl.col("code") + " NEW").otherwise("code"),
    )
    rows = pl.concat([rows.filter(~pl.col("changed")), altered, altered.filter(IS_MEASUREMENT, turn=2)])
    splits = dict(read_splits(simulated_meds).rows())
    return prepare(write_meds(folder, rows.drop("split", "admitted", "changed", "turn"), splits, shards=3))


@pytest.fixture(scope="module")
def other_future(simulated_meds, tmp_path_factory):
    late = pl.col("hadm_id").is_not_null() & (pl.col("time") > pl.col("admitted") + timedelta(hours=24))
    return rewritten(simulated_meds, tmp_path_factory.mktemp("future") / "meds", late)


@pytest.fixture(scope="module")
def other_held_out(simulated_meds, tmp_path_factory):
    return rewritten(simulated_meds, tmp_path_factory.mktemp("held_out") / "meds", pl.col("split") != "train")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("context", [48, 4096])
def test_events_after_the_prediction_time_change_no_early_timeline(simulated, other_future, name, context):
    tokenizer = fitted(simulated, name)
    assert (simulated.timelines(tokenizer).lengths != other_future.timelines(tokenizer).lengths).any()
    before, after = (data.early(tokenizer, context=context) for data in (simulated, other_future))
    assert before.keys.equals(after.keys)
    assert len(before) > 0
    assert before.lengths.max() <= context
    for row in range(len(before)):
        assert all(a.tobytes() == b.tobytes() for a, b in zip(before[row], after[row], strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_the_tuning_and_held_out_splits_change_nothing_fitted(simulated, other_held_out, other_future, name):
    tokenizer = fitted(simulated, name)
    assert fitted(other_held_out, name) == tokenizer
    assert fitted(other_future, name) != tokenizer, "the same rewrite must show when it touches the train split"
    before, after = (data.timelines(tokenizer) for data in (simulated, other_held_out))
    assert len(before.rows_in("train")) > 0
    for first, second in zip(before.rows_in("train"), after.rows_in("train"), strict=True):
        assert np.array_equal(before[first].tokens, after[second].tokens)
