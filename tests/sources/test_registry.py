"""Telling the kind of a folder, and adding a kind."""

import gzip
import math
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from helpers.hospitals import (
    ROOT,
    ingest,
    plan,
    write_site,
)
from helpers.meds_folders import ROWS, run_of, saved
from helpers.raw_mimic import write_raw
from repbench.errors import RepbenchError
from repbench.io.headers import estimated_rows
from repbench.pipeline.fingerprints import sources_of
from repbench.sources.event_rules import Code, EventRule
from repbench.sources.kind import SourceKind
from repbench.sources.registry import SOURCES, locate

SCRIPTS = ROOT / "workflow" / "scripts"
VISITS = """subject_id,visit,arrived,left,pulse
1,10,2150-01-01 08:00,2150-01-03 08:00,61
2,20,2150-01-01 08:00,2150-01-01 20:00,62
3,30,2150-01-01 08:00,2150-01-04 08:00,63
"""


class Visits(SourceKind):
    """A toy source: one table, with a row for each visit."""

    description = "visits (visits.csv)"

    def recognises(self, folder):
        return (folder / "visits.csv").is_file()

    def files(self, folder, encoding):
        return [folder / "visits.csv"]

    def add_events(self, writer, source):
        def rule(code, time, **columns):
            return EventRule(Code(pl.lit(code)), {"hadm_id": pl.col("visit"), "time": pl.col(time), **columns})

        columns = {"subject_id": "id", "visit": "id", "arrived": "time", "left": "time", "pulse": "number"}
        rules = [
            rule("HOSPITAL_ADMISSION//URGENT//CLINIC", "arrived"),
            rule("HOSPITAL_DISCHARGE//HOME", "left"),
            rule("VITAL//220045//bpm", "left", numeric_value=pl.col("pulse")),
        ]
        writer.add_table("visits", source.folder / "visits.csv", columns, {}, rules)


def test_a_new_source_is_one_class_and_one_line(tmp_path, monkeypatch):
    data = saved(tmp_path / "clinic", {"visits.csv": VISITS.encode()}, splits=None)
    with pytest.raises(RepbenchError, match="holds neither raw MIMIC-IV"):
        plan(data=data)
    monkeypatch.setitem(SOURCES, "visits", Visits())

    prepared = ingest(tmp_path / "meds", data=data)
    assert prepared.labels("los_hours") == {10: 48, 30: 72}
    assert prepared.labels("max_heart_rate") == {10: 61, 30: 63}
    # The workflow tracks its file, and only the settings that it is read with.
    run = run_of(tmp_path, monkeypatch, data=data)
    other = run_of(tmp_path, monkeypatch, data=data, protocol={"bounded_results": "no_value"})
    assert (run.plan.data_name, list(run.source["files"])) == ("clinic", ["visits.csv"])
    assert run.reading_of(run.plan) == other.reading_of(other.plan)


def test_a_data_folder_of_shards_outranks_a_table_named_like_mimics(tmp_path):
    assert locate(write_raw(tmp_path)).kind == "mimic"
    saved(tmp_path, {"data/0.parquet": ROWS})
    assert locate(tmp_path).kind == "meds"


def test_recognition_imports_nothing_slow():
    program = "import sys, repbench.sources.registry, repbench.sources.download; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "repbench.sources.mimic.events" in loaded
    assert loaded.isdisjoint({"meds", "pandas", "pooch", "scipy", "sklearn", "torch"})


def test_a_reader_is_part_of_ingest_alone_and_ingest_knows_no_outcome():
    readers = {"repbench.sources.meds.events", "repbench.sources.mimic.events"}
    ingest_code = sources_of(SCRIPTS / "meds_dataset.py").keys()
    assert readers < ingest_code
    assert ingest_code.isdisjoint({"repbench.config.settings", "repbench.config.outcomes"})
    for script in ("cohort", "events", "labels", "notes_corpus", "notes_synthetic", "notes_task"):
        assert readers.isdisjoint(sources_of(SCRIPTS / f"{script}.py")), script


def test_only_the_settings_that_ingest_needs_reach_it(tmp_path, monkeypatch):
    def reading(site=None, **overrides):
        path = write_site(tmp_path / "site.yaml", coding=site or {})
        run = run_of(tmp_path, monkeypatch, data=data, site=str(path), **overrides)
        return run.reading_of(run.plan)

    data = saved(tmp_path / "in", {"data/0.parquet": ROWS})
    unneeded = {"families": {"other": "X*"}, "died_at_discharge": ["gone"]}
    assert reading() == reading(unneeded, encoding="cp1252", protocol={"missing_storetime": "drop"})
    assert reading() not in (reading(time_zone="UTC"), reading({"delay_hours": {"lab": 1}}))


def test_shards_follow_the_rows_however_well_a_file_is_compressed(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"subject_id": rng.integers(1000, size=90_000), "time": "2150-01-01", "code": "LAB"})
    header, _, text = rows.write_csv().encode().partition(b"\n")
    rows.write_csv(tmp_path / "text.csv")
    rows.write_parquet(tmp_path / "small.parquet")
    (tmp_path / "two members.csv.gz").write_bytes(gzip.compress(header + b"\n") + gzip.compress(text))
    assert list(map(estimated_rows, tmp_path.iterdir())) == pytest.approx([90_000] * 3, rel=0.05)
    monkeypatch.setattr("repbench.sources.source.ROWS_PER_SHARD", 50_000)
    assert locate(tmp_path).shard_count() == math.ceil(3 * len(rows) / 50_000)
