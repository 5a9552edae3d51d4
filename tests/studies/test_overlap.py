"""A transfer is refused if its two datasets share admissions, and only then."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import DAY_ONE, ingest, prepare, read_meds, write_meds
from helpers.workflow import failure, snakemake
from repbench.cohort.events import BODY_SLOT
from repbench.errors import RepbenchError
from repbench.sources.synthetic.simulation import add_synthetic
from repbench.sources.writer import writing_meds
from repbench.studies.transfer.overlap import Records, count_shared, refuse_shared_admissions

MINUTE, HOUR, DAY = 1, 60, 24 * 60


def records(prepared, name="ward"):
    return Records(name, prepared.cohort.admissions, prepared.codes, prepared.shards)


def random_hospital(seed, size, step, events, days=100):
    """Ids count from 0, times are multiples of `step` minutes, and values are one of 30 whole numbers."""
    rng = np.random.default_rng(seed)

    def minutes(low, high, count):
        return pl.Series(rng.integers(low // step, high // step, count) * step * 60_000_000)

    admitted = minutes(0, days * DAY, size).cast(pl.Duration("us")) + DAY_ONE
    discharged = admitted + minutes(2 * DAY, 5 * DAY, size).cast(pl.Duration("us"))
    admissions = pl.DataFrame({"admission_id": range(size), "admitted": admitted, "discharged": discharged})
    offset, value = minutes(0, 2 * DAY, size * events), rng.integers(30, size=size * events).astype(np.float32)
    rows = pl.DataFrame({"admission_id": np.arange(size).repeat(events), "offset": offset, "value": value})
    rows = rows.with_columns(onset="offset", slot=BODY_SLOT, code=0)
    return Records(f"hospital {seed}", admissions, pl.DataFrame({"code": ["LAB"]}), [rows])


def with_copies(target, source, count, hours):
    """The target, and the source's first admissions under new ids and in another zone."""
    is_copied, renumbered = pl.col("admission_id") < count, -1 - pl.col("admission_id")
    shifted = pl.col("admitted", "discharged") + timedelta(hours=hours)
    admissions = source.admissions.filter(is_copied).with_columns(renumbered.alias("admission_id"), shifted)
    events = source.shards[0].filter(is_copied).with_columns(admission_id=renumbered)
    return replace(target, admissions=pl.concat([target.admissions, admissions]), shards=[*target.shards, events])


@pytest.mark.parametrize(("step", "size"), [(MINUTE, 21_000), (HOUR, 3000), (DAY, 3000)])
def test_hospitals_of_the_same_days_share_only_what_was_copied(step, size):
    source, target = (random_hospital(seed, size, step, events=24, days=30) for seed in (0, 1))
    assert len(source.admissions.join(target.admissions, on=["admitted", "discharged"])) > 0
    assert count_shared(source, target) == 0
    assert count_shared(source, with_copies(target, source, 2, hours=-5.5)) == 2


@pytest.mark.parametrize("step", [MINUTE, HOUR, DAY])
def test_times_alone_are_not_enough(step):
    assert count_shared(*(random_hospital(seed, 5000, step, events=0, days=30) for seed in (0, 1))) == 0


def test_a_copy_with_hardly_an_event_is_told_by_the_number_of_its_matches():
    source, empty = random_hospital(0, 40, MINUTE, events=1), random_hospital(1, 0, MINUTE, events=1)
    with pytest.raises(RepbenchError, match=r"18 of the 18 admissions .* hospital 1 are also in hospital 0.* Give a"):
        refuse_shared_admissions(source, with_copies(empty, source, 18, hours=14))


def test_another_seed_passes_and_a_copy_with_other_codes_and_a_unit_does_not(tmp_path, simulated, simulated_meds):
    with writing_meds(tmp_path / "other", "other", 1, split_seed=0) as writer:
        add_synthetic(writer, 600, seed=1)
    assert count_shared(records(simulated), records(prepare(tmp_path / "other"))) == 0
    rows = read_meds(simulated_meds).filter(pl.col("subject_id") % 10 == 0)
    rows = rows.with_columns(
        pl.col("subject_id", "hadm_id") + 7,
        pl.col("time", "onset_time") + timedelta(hours=5),
        pl.col("code").str.replace("LAB//5", "LAB//9"),
        pl.col("numeric_value") * pl.when(code="LAB//50912//mg/dL").then(88.4).otherwise(1).cast(pl.Float32),
    )
    copy = records(prepare(write_meds(tmp_path / "copy", rows)))
    assert count_shared(records(simulated), copy) == len(copy.admissions) > 50


def test_the_mimic_demo_is_in_its_meds_copies_and_not_in_eicu(real_data, tmp_path):
    names = ("mimic-iv-demo", "mimic-iv-demo-meds", "mimic-iv-demo-meds-older", "eicu-demo-meds")
    raw, *others = (records(ingest(tmp_path / name, data=str(real_data / name))) for name in names)
    assert [count_shared(raw, other) for other in others] == [len(raw.admissions), len(raw.admissions), 0]


@pytest.mark.workflow
def test_the_workflow_refuses_a_copy(tmp_path, simulated_meds):
    (tmp_path / "ward").mkdir()
    read_meds(simulated_meds).filter(pl.col("subject_id") % 10 == 0).write_parquet(tmp_path / "ward" / "rows.parquet")
    config = {"data": simulated_meds, "transfer_data": tmp_path / "ward", "shards": 1}
    output = failure(snakemake(tmp_path, "results/transfer/compared.csv", **config))
    assert "of ward are also in" in output
