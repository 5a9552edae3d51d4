"""A shard's events don't depend on the blocks that it is read in."""

from collections import Counter

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from helpers.hospitals import event, prepare, rows_of, stay, write_meds
from repbench.cohort import sample_events
from repbench.cohort.admissions import KEY
from repbench.cohort.events import EVENT_SCHEMA, EventJoiner
from repbench.io.frames import read_frame
from repbench.sources import layout
from repbench.tokens import apply


@pytest.mark.parametrize("rows", [500, 9000], ids=["less than some patients", "many patients"])
def test_the_size_of_blocks_changes_no_event_and_no_timeline(simulated, simulated_meds, monkeypatch, rows):
    tokenizer = simulated.fit()
    for module in (apply, sample_events):
        monkeypatch.setattr(module, "EVENTS_PER_BLOCK", 10**9)
    in_one_block, early_in_one_block = simulated.tokenized(tokenizer), simulated.early(tokenizer, context=64)
    monkeypatch.setattr(layout, "ROWS_PER_BLOCK", rows)
    for module in (apply, sample_events):
        monkeypatch.setattr(module, "EVENTS_PER_BLOCK", 300)
    assert len(list(layout.patient_blocks(simulated_meds, 0, simulated.codes["code"]))) > 3
    again = prepare(simulated_meds)
    assert again.events_by_reason == simulated.events_by_reason
    for events, expected in zip(again.shards, simulated.shards, strict=True):
        with_patients = expected.join(simulated.cohort.stays.select(KEY), on="admission_id")
        assert events.equals(with_patients.sort("subject_id", *expected.columns).drop("subject_id"))
    for (table, counts), (expected, expected_counts) in zip(again.tokenized(tokenizer), in_one_block, strict=True):
        assert counts == expected_counts
        assert pl.DataFrame(table).equals(pl.DataFrame(expected))
    early = again.early(tokenizer, context=64)
    assert early.keys.equals(early_in_one_block.keys)
    assert len(early) == len(simulated.samples) > 0
    for row in range(len(early)):
        np.testing.assert_equal(early[row], early_in_one_block[row])


def test_events_written_by_the_block_are_those_made_in_memory(simulated, simulated_meds, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "ROWS_PER_BLOCK", 5000)
    joining = EventJoiner(simulated_meds, simulated.cohort.stays, simulated.codes, True)
    reasons = Counter()
    for shard, expected in enumerate(simulated.shards):
        reasons.update(dict(joining.write(shard, tmp_path / "events", "synthetic").select("reason", "events").rows()))
        assert pq.read_metadata(tmp_path / "events").num_row_groups > 3
        assert_frame_equal(read_frame(tmp_path / "events", "events"), expected, check_exact=True)
    assert reasons == simulated.events_by_reason


def test_a_shard_without_patients_is_written_with_its_columns(tmp_path):
    folder = write_meds(tmp_path / "meds", rows_of(stay(1, event(1, "LAB//1//u", 2.0))), shards=2)
    data = prepare(folder)
    joining = EventJoiner(folder, data.cohort.stays, data.codes, True)
    path = tmp_path / "a=1" / "[events].parquet"
    assert joining.write([len(events) for events in data.shards].index(0), path, "handmade").is_empty()
    assert_frame_equal(read_frame(path, "events"), EVENT_SCHEMA.to_frame())
