"""The simulator writes valid MEDS, with the traits of real records."""

import json

import meds
import polars as pl
import pyarrow.parquet as pq

from helpers.hospitals import read_meds
from repbench.sources.layout import read_splits
from repbench.sources.synthetic.simulation import add_synthetic
from repbench.sources.writer import writing_meds


def simulate(folder, seed, shards):
    with writing_meds(folder, "synthetic", shards, split_seed=0) as writer:
        add_synthetic(writer, 600, seed)
    return read_meds(folder)


def test_the_meds_package_validates_the_dataset(simulated_meds):
    shards = [pq.read_table(path) for path in (simulated_meds / "data").iterdir()]
    codes = pq.read_table(simulated_meds / meds.code_metadata_filepath)
    meds.CodeMetadataSchema.validate(codes)
    meds.SubjectSplitSchema.validate(pq.read_table(simulated_meds / meds.subject_splits_filepath))
    meds.DatasetMetadataSchema.validate(json.loads((simulated_meds / meds.dataset_metadata_filepath).read_text()))
    for shard in shards:
        meds.DataSchema.validate(shard)
        order = pl.DataFrame(shard).select("subject_id", "time")
        assert order.equals(order.sort(pl.all()))
        assert set(shard["code"].to_pylist()) <= set(codes["code"].to_pylist())
    assert sum(len(shard["subject_id"].unique()) for shard in shards) == len(read_splits(simulated_meds)) == 600


def test_the_seed_alone_decides_the_events(simulated_meds, tmp_path):
    assert simulate(tmp_path / "again", seed=0, shards=5).equals(read_meds(simulated_meds))
    assert not simulate(tmp_path / "other", seed=1, shards=2).equals(read_meds(simulated_meds))


def test_all_30_outcomes_occur(simulated):
    variety = simulated.labelled().labels.group_by("outcome").agg(pl.col("value").n_unique())
    assert len(variety) == 30
    assert variety["value"].min() == 2


def test_it_has_the_awkward_traits_of_real_records(simulated, simulated_meds):
    events, admissions = read_meds(simulated_meds), simulated.cohort.admissions
    assert set(simulated.codes["family"].drop_nulls()) == {*simulated.site.coding.families, "billing"}
    assert admissions["subject_id"].is_duplicated().mean() > 0.2
    assert events.select("subject_id", "time").is_duplicated().mean() > 0.5
    potassium = events.filter(code="LAB//50971//mEq/L")
    assert potassium["numeric_value"].n_unique() < 100 < len(potassium)
    assert potassium["ref_range_upper"].n_unique() == 2
    icu = events.filter(pl.col("code").str.starts_with("ICU_")).group_by("hadm_id").agg(pl.col("time").diff().max())
    assert icu["time"].max() > 8 * icu["time"].median()


def test_nobody_is_admitted_after_death(simulated):
    admissions = simulated.cohort.admissions
    is_last = pl.col("admitted") == pl.col("admitted").max().over("subject_id")
    assert set(admissions.with_columns(is_last=is_last).filter("died")["is_last"]) == {True}
